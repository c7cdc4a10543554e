#include "engine/pool/local_routes.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/route/agreement.h"
#include "engine/route/planner.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

absl::StatusOr<Layout> WithOnly(Layout layout, std::span<const std::string> groups) {
  for (const std::string& name : groups) {
    if (Find(layout.groups, name) == nullptr) return Invalid("a pool has no group ", Quoted(name));
  }
  std::erase_if(layout.groups, [&](const Group& group) {
    return !groups.empty() && std::ranges::find(groups, group.name) == groups.end();
  });
  return layout;
}

absl::StatusOr<LocalRoute> Plan(const PoolMemory& from, const PoolMemory& to,
                                std::span<const std::string> groups) {
  KVHAUL_ASSIGN_OR_RETURN(const Layout source, WithOnly(*from.layout, groups));
  KVHAUL_ASSIGN_OR_RETURN(const Layout destination, WithOnly(*to.layout, groups));
  KVHAUL_ASSIGN_OR_RETURN(std::vector<Route> routes, PlanRoutes({{&source}}, destination, {}));
  routes.resize(1);
  LocalRoute route;
  KVHAUL_ASSIGN_OR_RETURN(route.from,
                          BoundRoute::Bind(routes[0], from.layout, from.addresses, Role::kSource));
  KVHAUL_ASSIGN_OR_RETURN(route.to,
                          BoundRoute::Bind(routes[0], to.layout, to.addresses, Role::kDestination));
  return route;
}

}  // namespace

absl::StatusOr<LocalRoute> LocalRoutes::Between(const PoolMemory& from, const PoolMemory& to,
                                                std::span<const std::string> groups) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(known_, [](const Known& known) { return known.source.expired(); });
  for (const Known& known : known_) {
    if (known.source.lock() == from.identity && std::ranges::equal(known.groups, groups)) {
      return known.route;
    }
  }
  KVHAUL_ASSIGN_OR_RETURN(LocalRoute route, Plan(from, to, groups));
  known_.push_back({from.identity, {groups.begin(), groups.end()}, route});
  return route;
}

}  // namespace kvhaul::engine
