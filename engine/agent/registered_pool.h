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

// What a publisher needs to know of a pool. It serves any that agrees in these, so CUDA graphs
// outlast a pool that sleeps and wakes.
struct PoolKind {
  std::string name;
  bool plain_memory = false;  // No kernel touches it.
  int layers = 0;
  int end_of_layers = 0;  // Of those that this rank holds.

  bool operator==(const PoolKind&) const = default;
};

// A pool's memory, made reachable in every way that `path` allows. A way that fails leaves its
// reason in `access`. Making and destroying one may block, so neither happens on the loop.
struct RegisteredPool : LocalPool {
  RegisteredPool(uint64_t id, std::string name, const PoolMemory& memory, Path path,
                 const std::shared_ptr<transport::UcxContext>& context);

  const PoolMemory& backing;
  const std::shared_ptr<const PoolKind> kind;
  std::vector<std::unique_ptr<transport::Registration>> registrations;
  std::unique_ptr<transport::Export> sharing;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_REGISTERED_POOL_H_
