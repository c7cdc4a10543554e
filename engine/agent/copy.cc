// kvhaul::Copy: the planner and the kernels, with no agent in between.

#include <algorithm>

#include "base/status_macros.h"
#include "engine/agent/handles.h"
#include "engine/route/planner.h"
#include "kernels/copy_cpu.h"
#include "kernels/copy_cuda.h"

namespace kvhaul {
namespace engine {
namespace {

absl::StatusOr<LocalRoute> PlanCopy(const RegisteredPool& from, const RegisteredPool& to) {
  const Layout* source = from.layout.get();
  KVHAUL_ASSIGN_OR_RETURN(std::vector<Route> routes, PlanRoutes({&source, 1}, *to.layout, {}));
  routes.resize(1);
  LocalRoute route{.source = from.identity};
  KVHAUL_ASSIGN_OR_RETURN(route.from,
                          BoundRoute::Bind(routes[0], from.layout, from.addresses, Role::kSource));
  KVHAUL_ASSIGN_OR_RETURN(route.to,
                          BoundRoute::Bind(routes[0], to.layout, to.addresses, Role::kDestination));
  return route;
}

absl::StatusOr<LocalRoute> RouteBetween(const RegisteredPool& from, RegisteredPool& to) {
  const std::scoped_lock lock(to.local_routes_mutex);
  std::erase_if(to.local_routes, [](const LocalRoute& route) { return route.source.expired(); });
  for (const LocalRoute& route : to.local_routes) {
    if (route.source.lock() == from.identity) return route;
  }
  KVHAUL_ASSIGN_OR_RETURN(LocalRoute route, PlanCopy(from, to));
  return to.local_routes.emplace_back(std::move(route));
}

absl::StatusOr<RouteEnd> EndOf(std::shared_ptr<const BoundRoute> route, const Selection& selection,
                               Role role, int64_t prefix) {
  KVHAUL_ASSIGN_OR_RETURN(Placement placement, Place(route->layout(), selection, role));
  return RouteEnd(std::move(route), std::make_shared<const Placement>(std::move(placement)),
                  prefix);
}

absl::Status CopyPools(const RegisteredPool& from, const Selection& source_pages,
                       RegisteredPool& to, const Selection& pages, const CopyOptions& options) {
  if (&from == &to) return Invalid("a copy needs two pools");
  if (options.block_quota < 0) return Invalid("block_quota is negative");
  const std::optional<int> gpu = to.backing.gpu ? to.backing.gpu : from.backing.gpu;
  if (from.backing.gpu && from.backing.gpu != gpu) return Invalid("the pools are on two GPUs");
  KVHAUL_RETURN_IF_ERROR(
      CheckTokenRange(source_pages.tokens, source_pages.prefix, pages.tokens, pages.prefix));
  KVHAUL_ASSIGN_OR_RETURN(const LocalRoute route, RouteBetween(from, to));
  KVHAUL_ASSIGN_OR_RETURN(const RouteEnd end,
                          EndOf(route.to, pages, Role::kDestination, pages.prefix));
  KVHAUL_ASSIGN_OR_RETURN(const RouteEnd source,
                          EndOf(route.from, source_pages, Role::kSource, pages.prefix));

  std::vector<kernels::Box> boxes;
  bool crosses_bus = false;
  for (int piece = 0; piece < route.to->pieces(); ++piece) {
    for (const Memory memory :
         {from.memory[route.from->group(piece)], to.memory[route.to->group(piece)]}) {
      if (gpu && memory == Memory::kHost)
        return Invalid("host memory must be pinned for a copy to or from a GPU");
      crosses_bus |= memory != Memory::kDevice;
    }
    boxes.push_back(end.CopyFrom(source, end.Whole(piece)));
  }
  if (!gpu) {
    kernels::CopyOnCpu(boxes, kernels::Stores::kStreaming);
    return absl::OkStatus();
  }
  std::optional<transport::GpuScope> scope;
  if (transport::CurrentGpu() != gpu) scope.emplace(gpu);
  const int quota =
      options.block_quota == 0 && crosses_bus ? kernels::kBlocksAcrossBus : options.block_quota;
  return transport::CudaStatus(kernels::CopyOnGpu(boxes, options.stream, quota), "to queue a copy");
}

}  // namespace
}  // namespace engine

Status Copy(const Pool& from, const Selection& from_pages, const Pool& to,
            const Selection& to_pages, const CopyOptions& options) {
  return engine::ToPublic(
      engine::CopyPools(*from.impl_->pool, from_pages, *to.impl_->pool, to_pages, options));
}

}  // namespace kvhaul
