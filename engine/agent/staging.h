#ifndef KVHAUL_ENGINE_AGENT_STAGING_H_
#define KVHAUL_ENGINE_AGENT_STAGING_H_

#include <memory>

#include "engine/protocol/io.h"
#include "transport/memory/allocation.h"
#include "transport/ucx/context.h"

namespace kvhaul::engine {

// The memory of every staging slot, on the host or on the GPU. An agent with a GPU has both, and a
// chunk for a wire that cannot reach the GPU passes through its slot in each. Peers on this machine
// can map the host's.
class Ring {
 public:
  static absl::StatusOr<std::unique_ptr<Ring>> OnHost(
      std::shared_ptr<transport::UcxContext> context);
  static absl::StatusOr<std::unique_ptr<Ring>> OnGpu(std::shared_ptr<transport::UcxContext> context,
                                                     int gpu);

  const transport::Allocation& memory() const { return *memory_; }
  absl::Status Pin(int gpu);
  // Whether UCX can use it. It cannot use the GPU's without its CUDA transports.
  bool registered() const { return registration_ != nullptr; }
  transport::Buffer Slot(const Chunk& chunk) const;

 private:
  std::unique_ptr<transport::Allocation> memory_;
  std::unique_ptr<transport::Registration> registration_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_STAGING_H_
