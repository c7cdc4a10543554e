#ifndef KVHAUL_ENGINE_CACHE_SLOT_TABLE_H_
#define KVHAUL_ENGINE_CACHE_SLOT_TABLE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/layout/placement.h"
#include "kernels/lookup.h"
#include "kvhaul/copy.h"

namespace kvhaul::engine {

// The GPU that the tables lie on, if any.
absl::StatusOr<std::optional<int>> GpuOf(const Indices& indices);

// Whether a kernel on that GPU can report there what it skips.
absl::Status CheckSkippedWord(const int32_t* skipped, int gpu);

// Indices, as they apply to one group.
struct SlotTable {
  // On the host, it checks each id and applies the map. A destination may name no slot twice.
  static absl::StatusOr<SlotTable> Of(const Indices& indices, bool on_gpu, const Group& group,
                                      Role role);

  // Makes a side of the group follow this table, which it then borrows.
  void Guide(kernels::Side& side) const;

  int64_t rows = 0;
  std::vector<int32_t> ids;  // From the host: one for each slot, or each page.
  bool by_slot = true;
  kernels::SlotLookup lookup;  // In their place, on the GPU.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_SLOT_TABLE_H_
