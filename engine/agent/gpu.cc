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
  KVHAUL_ASSIGN_OR_RETURN(gpu->to_host_, transport::NewStream());
  KVHAUL_ASSIGN_OR_RETURN(gpu->from_host_, transport::NewStream());
  KVHAUL_RETURN_IF_ERROR(host_ring.Pin(ordinal));
  return gpu;
}

void Gpu::Gather(const std::vector<kernels::Box>& boxes, const Chunk& chunk, void* host,
                 Summed done) {
  Done gathered = WithSum(chunk, std::move(done));
  if (host != nullptr) {
    gathered = [this, chunk, host, done = std::move(gathered)](const absl::Status& status) mutable {
      if (!status.ok()) return done(status);
      CrossBus(host, ring_->Slot(chunk).region.data(), chunk, to_host_.get(), std::move(done));
    };
  }
  CopySlot(boxes, chunk, /*from_slot=*/false, std::move(gathered));
}

void Gpu::Scatter(std::vector<kernels::Box> boxes, const Chunk& chunk, const void* host,
                  Summed done) {
  Done scatter = [this, boxes = std::move(boxes), chunk,
                  done = WithSum(chunk, std::move(done))](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    CopySlot(boxes, chunk, /*from_slot=*/true, std::move(done));
  };
  if (host == nullptr) return scatter(absl::OkStatus());
  CrossBus(ring_->Slot(chunk).region.data(), host, chunk, from_host_.get(), std::move(scatter));
}

void Gpu::CrossBus(void* to, const void* from, const Chunk& chunk, cudaStream_t stream, Done done) {
  Await(stream, cudaMemcpyAsync(to, from, chunk.bytes, cudaMemcpyDefault, stream), std::move(done));
}

kernels::BlockSums& Gpu::SumsOf(const Chunk& chunk) const {
  return static_cast<kernels::BlockSums*>(sums_->region().data())[chunk.slot];
}

void Gpu::CopySlot(const std::vector<kernels::Box>& boxes, const Chunk& chunk, bool from_slot,
                   Done done) {
  cudaStream_t stream = NextStream();
  const kernels::Packed slot = {from_slot, ring_->Slot(chunk).region.address};
  Await(stream,
        chunk.summed ? kernels::CopyAndSumOnGpu(boxes, slot, SumsOf(chunk), stream)
                     : kernels::CopyOnGpu(boxes, stream),
        std::move(done));
}

Done Gpu::WithSum(const Chunk& chunk, Summed done) const {
  return [this, chunk, done = std::move(done)](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    done(chunk.summed ? SumsOf(chunk).total() : 0);
  };
}

void Gpu::Copy(const std::vector<kernels::Box>& boxes, Memory from, Done done) {
  const int quota = from == Memory::kDevice ? 0 : kernels::kBlocksAcrossBus;
  cudaStream_t stream = NextStream();
  Await(stream, kernels::CopyOnGpu(boxes, stream, quota), std::move(done));
}

void Gpu::Await(cudaStream_t stream, cudaError_t queued, Done done) {
  absl::Status status = CudaStatus(queued, "to queue a copy");
  absl::StatusOr<transport::CudaEvent> event = transport::RecordEvent(stream);
  status.Update(event.status());
  if (status.ok()) return events_.Add(stream, *std::move(event), std::move(done));
  cudaStreamSynchronize(stream);  // Part of the work may be running.
  events_.Add(stream, nullptr,
              [status, done = std::move(done)](const absl::Status&) mutable { done(status); });
}

}  // namespace kvhaul::engine
