#ifndef KVHAUL_ENGINE_AGENT_GPU_H_
#define KVHAUL_ENGINE_AGENT_GPU_H_

#include <array>
#include <memory>
#include <vector>

#include "engine/agent/events.h"
#include "engine/agent/staging.h"
#include "kernels/copy_cuda.h"

namespace kvhaul::engine {

// An agent's work on its GPU. Made on any thread, then used on the loop's.
//
// Data for a host wire is gathered on the GPU in one short, wide burst and then crosses the bus by
// the copy engine. A kernel that wrote across the bus would hold multiprocessors all the while.
// The loop queues the second step when the first has ended: a kernel that waited on its stream for
// a copy would delay the model's own launches.
class Gpu {
 public:
  static absl::StatusOr<std::unique_ptr<Gpu>> Create(int ordinal,
                                                     std::shared_ptr<transport::UcxContext> context,
                                                     Ring& host_ring);

  int ordinal() const { return ordinal_; }
  const Ring& ring() const { return *ring_; }
  bool busy() const { return !events_.empty(); }
  void Poll() { events_.Poll(); }

  // `host` is the slot that the wire uses, or null if it uses the one on the GPU, or none.
  void Gather(const std::vector<Share>& shares, const Chunk& chunk, void* host, Summed done);
  void Scatter(std::vector<Share> shares, const Chunk& chunk, const void* host, Summed done);
  void Copy(const std::vector<kernels::Box>& boxes, Memory from, Done done);

 private:
  kernels::BlockSums& SumsOf(const Chunk& chunk, size_t share) const;
  cudaError_t QueueCopies(const std::vector<Share>& shares, const Chunk& chunk, bool from_slot,
                          cudaStream_t stream);
  void CrossBus(void* to, const void* from, const Chunk& chunk, cudaStream_t stream, Done done);
  Done WithSums(const Chunk& chunk, size_t shares, Summed done) const;
  cudaStream_t NextStream() { return streams_[next_stream_++ % streams_.size()].get(); }
  // `done` runs when the work that has just been queued there is over.
  void Await(cudaStream_t stream, cudaError_t queued, Done done);

  int ordinal_ = 0;
  std::unique_ptr<Ring> ring_;
  std::unique_ptr<transport::Allocation> sums_;  // By slot and share.
  // For kernels. Several, so that one starts while another ends.
  std::array<transport::CudaStream, 3> streams_;
  size_t next_stream_ = 0;
  transport::CudaStream to_host_;
  transport::CudaStream from_host_;
  Events events_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_GPU_H_
