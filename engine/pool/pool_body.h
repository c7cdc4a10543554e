#ifndef KVHAUL_ENGINE_POOL_POOL_BODY_H_
#define KVHAUL_ENGINE_POOL_POOL_BODY_H_

#include <memory>
#include <string>
#include <utility>

#include "engine/pool/local_routes.h"
#include "engine/pool/pool_memory.h"

namespace kvhaul::engine {

struct Enrolment;

// What lies behind a Pool. It stays in place when the Pool is moved.
struct PoolBody : PoolMemory {
  explicit PoolBody(PoolMemory memory) : PoolMemory(std::move(memory)) {}

  static absl::StatusOr<Pool> NewPool(absl::StatusOr<PoolMemory> memory) {
    if (!memory.ok()) return memory.status();
    return Pool(std::make_unique<PoolBody>(*std::move(memory)));
  }
  static PoolBody& Of(const Pool& pool) { return *pool.body_; }

  std::string name;
  mutable LocalRoutes routes;
  std::shared_ptr<Enrolment> enrolment;  // With an agent. It goes before the memory does.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_POOL_POOL_BODY_H_
