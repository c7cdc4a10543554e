#ifndef KVHAUL_ENGINE_ROUTE_AGREEMENT_H_
#define KVHAUL_ENGINE_ROUTE_AGREEMENT_H_

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

// Whether two valid layouts hold the same cache, however sharded and formatted. If not, the error
// names the field and both values.
absl::Status CheckAgreement(const Layout& source, const Layout& destination);

// The group, field or axis of that name, or null.
template <typename Named>
const Named* Find(const std::vector<Named>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Named::name);
  return found == items.end() ? nullptr : &*found;
}

// The field's plane for a layer, or null.
const Plane* FindPlane(const Field& field, int layer);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROUTE_AGREEMENT_H_
