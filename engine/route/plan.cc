// kvhaul::Plan: the real planner and binding, run over imaginary pools.

#include <algorithm>

#include "base/status_macros.h"
#include "engine/layout/sizes.h"
#include "engine/layout/validate.h"
#include "engine/limits.h"
#include "engine/route/binding.h"
#include "engine/route/planner.h"
#include "engine/status.h"
#include "kernels/strips.h"

namespace kvhaul {
namespace engine {
namespace {

// A pool in which no two buffers, and no two pages of the request, are neighbours.
struct ImaginaryPool {
  ImaginaryPool(const Layout& shape, int64_t tokens)
      : layout(std::make_shared<Layout>(shape)), placement(std::make_shared<Placement>()) {
    uintptr_t next = 0;
    for (const bool state : {false, true}) {
      for (const BufferShape& buffer : BufferShapes(shape, state)) {
        (state ? addresses.state : addresses.kv).push_back(next);
        next += 2 * buffer.length + buffer.page_stride;
      }
    }
    placement->tokens = tokens;
    for (const Group& group : shape.groups) {
      std::vector<int32_t>& table =
          placement->tables.emplace_back(placement->Entries(group).size());
      for (size_t i = 0; i < table.size(); ++i) table[i] = 2 * i;
    }
  }

  absl::StatusOr<RouteEnd> EndOf(const Route& route, Role end) const {
    KVHAUL_ASSIGN_OR_RETURN(auto bound, BoundRoute::Bind(route, layout, addresses, end));
    return RouteEnd(std::move(bound), placement, 0);
  }

  std::shared_ptr<const Layout> layout;
  std::shared_ptr<Placement> placement;
  Addresses addresses;
};

absl::Status Measure(const Route& route, const ImaginaryPool& from, const ImaginaryPool& to,
                     RoutePlan& plan) {
  KVHAUL_ASSIGN_OR_RETURN(const RouteEnd source, from.EndOf(route, Role::kSource));
  KVHAUL_ASSIGN_OR_RETURN(const RouteEnd destination, to.EndOf(route, Role::kDestination));
  for (int piece = 0; piece < destination.route().pieces(); ++piece) {
    const kernels::Box box = destination.CopyFrom(source, destination.Whole(piece));
    plan.bytes += box.bytes();
    plan.runs += kernels::CountRuns(box);
  }
  return absl::OkStatus();
}

absl::Status CheckInstance(std::span<const Layout> ranks, int64_t tokens) {
  if (ranks.empty() || std::ssize(ranks) > kMaxRanks) {
    return Invalid("an instance has 1 to ", kMaxRanks, " ranks, not ", ranks.size());
  }
  for (const Layout& layout : ranks) {
    KVHAUL_RETURN_IF_ERROR(ValidateLayout(layout));
    KVHAUL_RETURN_IF_ERROR(CheckTokens(layout, tokens, 0));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<RoutePlan>> PlanAll(std::span<const Layout> sources,
                                               std::span<const Layout> destinations,
                                               int64_t tokens) {
  KVHAUL_RETURN_IF_ERROR(CheckInstance(sources, tokens));
  KVHAUL_RETURN_IF_ERROR(CheckInstance(destinations, tokens));
  std::vector<const Layout*> layouts;
  layouts.reserve(sources.size());
  for (const Layout& source : sources) layouts.push_back(&source);

  std::vector<RoutePlan> plans;
  const int ranks = std::ssize(destinations);
  for (int rank = 0; rank < ranks; ++rank) {
    KVHAUL_ASSIGN_OR_RETURN(const std::vector<Route> routes,
                            PlanRoutes(layouts, destinations[rank], {rank, ranks}));
    const ImaginaryPool to(destinations[rank], tokens);
    for (const Route& route : routes) {
      RoutePlan plan{.from = route.source, .to = rank};
      KVHAUL_RETURN_IF_ERROR(Measure(route, {sources[route.source], tokens}, to, plan));
      if (plan.bytes != 0) plans.push_back(plan);
    }
  }
  std::ranges::stable_sort(plans, {}, &RoutePlan::from);
  return plans;
}

}  // namespace
}  // namespace engine

Result<std::vector<RoutePlan>> Plan(std::span<const Layout> sources,
                                    std::span<const Layout> destinations, int64_t tokens) {
  return engine::ToPublic(engine::PlanAll(sources, destinations, tokens));
}

}  // namespace kvhaul
