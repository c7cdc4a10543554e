#ifndef KVHAUL_ENGINE_ROUTE_PLANNER_H_
#define KVHAUL_ENGINE_ROUTE_PLANNER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/route/route.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

// Who is choosing among sources that hold the same bytes.
struct Voter {
  int rank = 0;
  int ranks = 1;
  uint32_t instance = 0;  // Any number that differs between instances.
};

// Routes, by rising source, that give `destination` each of its bytes exactly once. `sources` has
// the valid layout of each source rank.
absl::StatusOr<std::vector<Route>> PlanRoutes(std::span<const Layout* const> sources,
                                              const Layout& destination, const Voter& voter);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROUTE_PLANNER_H_
