// What lies behind the SDK's handles. Each keeps the runtime's shell alive, so it may outlive the
// agent.

#ifndef KVHAUL_ENGINE_AGENT_HANDLES_H_
#define KVHAUL_ENGINE_AGENT_HANDLES_H_

#include <memory>
#include <string>

#include "base/status_macros.h"
#include "engine/agent/runtime.h"
#include "engine/pool/pool_body.h"
#include "kvhaul/agent.h"

namespace kvhaul {
namespace engine {

template <typename Handle>
absl::Status CheckOwner(const Handle& handle, const Runtime& runtime, std::string_view what) {
  if (handle != nullptr && handle->runtime.get() == &runtime) return absl::OkStatus();
  return Invalid("the ", what, " does not belong to this agent");
}

// A pool's place in an agent.
struct Enrolment {
  ~Enrolment() { runtime->Unregister(pool->id); }

  std::shared_ptr<Runtime> runtime;
  std::unique_ptr<RegisteredPool> pool;
};

inline absl::StatusOr<const RegisteredPool*> RegisteredWith(const Runtime& runtime,
                                                            const Pool& pool) {
  const std::shared_ptr<Enrolment>& enrolment = PoolBody::Of(pool).enrolment;
  KVHAUL_RETURN_IF_ERROR(CheckOwner(enrolment, runtime, "pool"));
  return enrolment->pool.get();
}

}  // namespace engine

struct Agent::Impl {
  ~Impl() { runtime->Shutdown(); }

  absl::StatusOr<Pool> Register(absl::StatusOr<engine::PoolMemory> memory,
                                const PoolOptions& options) const;
  Transfer Handle(std::shared_ptr<engine::Record> record) const;

  std::shared_ptr<engine::Runtime> runtime;
};

struct Peer::Impl {
  ~Impl() {
    runtime->Post([id = id](engine::Node& node) { node.RemovePeer(id); }).IgnoreError();
  }

  std::shared_ptr<engine::Runtime> runtime;
  uint64_t id;
  std::string address;
};

struct Transfer::Impl {
  ~Impl() { record->Drop(); }

  std::shared_ptr<engine::Runtime> runtime;
  std::shared_ptr<engine::Record> record;
};

}  // namespace kvhaul

#endif  // KVHAUL_ENGINE_AGENT_HANDLES_H_
