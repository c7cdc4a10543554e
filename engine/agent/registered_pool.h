#ifndef KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_
#define KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/agent/pool_memory.h"
#include "engine/protocol/io.h"
#include "kvhaul/transfer.h"
#include "transport/memory/export.h"
#include "transport/ucx/context.h"

namespace kvhaul::engine {

// The route between two pools of this process, bound at both ends.
struct LocalRoute {
  std::weak_ptr<const void> source;
  std::shared_ptr<const BoundRoute> from;
  std::shared_ptr<const BoundRoute> to;
};

// A pool's memory, made reachable in every way that `path` allows. A way that fails leaves its
// reason in `access`. Making and destroying one may block, so neither happens on the loop.
struct RegisteredPool : LocalPool {
  RegisteredPool(uint64_t id, std::string name, PoolMemory memory, Path path,
                 const std::shared_ptr<transport::UcxContext>& context);

  PoolMemory backing;
  std::vector<std::unique_ptr<transport::Registration>> registrations;
  std::unique_ptr<transport::Export> sharing;

  const std::shared_ptr<const void> identity = std::make_shared<char>();  // For the routes from it.
  std::mutex local_routes_mutex;
  std::vector<LocalRoute> local_routes;  // Into it.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_
