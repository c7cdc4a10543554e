#ifndef KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_
#define KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_

#include <memory>
#include <string>
#include <vector>

#include "engine/pool/pool_memory.h"
#include "engine/protocol/io.h"
#include "kvhaul/transfer.h"
#include "transport/memory/export.h"
#include "transport/ucx/context.h"

namespace kvhaul::engine {

// A pool's memory, made reachable in every way that `path` allows. A way that fails leaves its
// reason in `access`. Making and destroying one may block, so neither happens on the loop.
struct RegisteredPool : LocalPool {
  RegisteredPool(uint64_t id, std::string name, const PoolMemory& memory, Path path,
                 const std::shared_ptr<transport::UcxContext>& context);

  const PoolMemory& backing;
  std::vector<std::unique_ptr<transport::Registration>> registrations;
  std::unique_ptr<transport::Export> sharing;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_
