// Works out from a field and the caller's types how rows are encoded, in the kernels' terms.

#ifndef KVHAUL_ENGINE_ROWS_SEGMENTS_H_
#define KVHAUL_ENGINE_ROWS_SEGMENTS_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/route/binding.h"
#include "kernels/rows/job.h"
#include "kvhaul/rows.h"

namespace kvhaul::engine {

// One layer of one field.
struct FieldLayer {
  const Group* group;
  const Field* field;
  const Plane* plane;
};

// `group` may be empty if only one has the field in that layer.
absl::StatusOr<FieldLayer> FindFieldLayer(const Layout& layout, std::string_view group,
                                          std::string_view field, int layer);

// One or two segments, which cover the row.
absl::StatusOr<std::vector<kernels::Segment>> SegmentsOf(const FieldLayer& target,
                                                         const Addresses& addresses,
                                                         std::span<const ConstValues> parts);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROWS_SEGMENTS_H_
