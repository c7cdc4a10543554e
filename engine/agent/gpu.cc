#include "engine/agent/gpu.h"

#include "base/status_macros.h"
#include "engine/protocol/context.h"

namespace kvhaul::engine {

using transport::CudaStatus;

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::Create(int ordinal,
                                                 std::shared_ptr<transport::UcxContext> context,
                                                 Ring& host_ring) {
  const transport::GpuScope scope(ordinal);
  auto gpu = std::make_unique<Gpu>();
  gpu->ordinal_ = ordinal;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(kernels::LoadGpuKernels(), "to load kvhaul's kernels"));
  KVHAUL_ASSIGN_OR_RETURN(gpu->ring_, Ring::OnGpu(std::move(context), ordinal));
  KVHAUL_ASSIGN_OR_RETURN(
      gpu->sums_, transport::Allocation::Private(2 * kSlotsEachWay * sizeof(kernels::BlockSums)));
  KVHAUL_RETURN_IF_ERROR(gpu->sums_->Pin(ordinal));
  for (transport::CudaStream& stream : gpu->streams_) {
    KVHAUL_ASSIGN_OR_RETURN(stream, transport::NewStream());
  }
  KVHAUL_RETURN_IF_ERROR(host_ring.Pin(ordinal));
  return gpu;
}

void Gpu::Gather(const std::vector<kernels::Box>& boxes, const Chunk& chunk, void* host,
                 Summed done) {
  Queue(
      [&](cudaStream_t stream) {
        const cudaError_t error = CopySlot(boxes, chunk, /*from_slot=*/false, stream);
        if (error != cudaSuccess || host == nullptr) return error;
        return cudaMemcpyAsync(host, ring_->Slot(chunk).region.data(), chunk.bytes,
                               cudaMemcpyDeviceToHost, stream);
      },
      WithSum(chunk, std::move(done)));
}

void Gpu::Scatter(const std::vector<kernels::Box>& boxes, const Chunk& chunk, const void* host,
                  Summed done) {
  Queue(
      [&](cudaStream_t stream) {
        const cudaError_t error =
            host == nullptr ? cudaSuccess
                            : cudaMemcpyAsync(ring_->Slot(chunk).region.data(), host, chunk.bytes,
                                              cudaMemcpyHostToDevice, stream);
        return error != cudaSuccess ? error : CopySlot(boxes, chunk, /*from_slot=*/true, stream);
      },
      WithSum(chunk, std::move(done)));
}

kernels::BlockSums& Gpu::SumsOf(const Chunk& chunk) const {
  return static_cast<kernels::BlockSums*>(sums_->region().data())[chunk.slot];
}

cudaError_t Gpu::CopySlot(const std::vector<kernels::Box>& boxes, const Chunk& chunk,
                          bool from_slot, cudaStream_t stream) const {
  if (!chunk.summed) return kernels::CopyOnGpu(boxes, stream);
  return kernels::CopyAndSumOnGpu(boxes, {from_slot, ring_->Slot(chunk).region.address},
                                  SumsOf(chunk), stream);
}

Done Gpu::WithSum(const Chunk& chunk, Summed done) const {
  return [this, chunk, done = std::move(done)](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    done(chunk.summed ? SumsOf(chunk).total() : 0);
  };
}

void Gpu::Copy(const std::vector<kernels::Box>& boxes, Memory from, Done done) {
  const int quota = from == Memory::kDevice ? 0 : kernels::kBlocksAcrossBus;
  Queue([&](cudaStream_t stream) { return kernels::CopyOnGpu(boxes, stream, quota); },
        std::move(done));
}

void Gpu::Queue(absl::FunctionRef<cudaError_t(cudaStream_t)> work, Done done) {
  cudaStream_t stream = streams_[next_stream_++ % streams_.size()].get();
  absl::Status status = CudaStatus(work(stream), "to queue a copy");
  absl::StatusOr<transport::CudaEvent> event = transport::RecordEvent(stream);
  status.Update(event.status());
  if (status.ok()) return events_.Add(stream, *std::move(event), std::move(done));
  cudaStreamSynchronize(stream);  // Part of the work may be running.
  events_.Add(stream, nullptr,
              [status, done = std::move(done)](const absl::Status&) mutable { done(status); });
}

}  // namespace kvhaul::engine
