#ifndef KVHAUL_ENGINE_POOL_LOCAL_ROUTES_H_
#define KVHAUL_ENGINE_POOL_LOCAL_ROUTES_H_

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "engine/pool/pool_memory.h"

namespace kvhaul::engine {

// The route between two pools of this process, bound at both ends.
struct LocalRoute {
  std::shared_ptr<const BoundRoute> from;
  std::shared_ptr<const BoundRoute> to;
};

// The routes into one pool, each planned once. Thread-safe.
class LocalRoutes {
 public:
  // For some groups, or with none for all.
  absl::StatusOr<LocalRoute> Between(const PoolMemory& from, const PoolMemory& to,
                                     std::span<const std::string> groups);

 private:
  struct Known {
    std::weak_ptr<const void> source;
    std::vector<std::string> groups;
    LocalRoute route;
  };

  std::mutex mutex_;
  std::vector<Known> known_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_POOL_LOCAL_ROUTES_H_
