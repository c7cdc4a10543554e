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
      gpu->sums_,
      transport::Allocation::Private(2 * kSlotsEachWay * kMaxShares * sizeof(kernels::BlockSums)));
  KVHAUL_RETURN_IF_ERROR(gpu->sums_->Pin(ordinal));
  for (transport::CudaStream& stream : gpu->streams_) {
    KVHAUL_ASSIGN_OR_RETURN(stream, transport::NewStream());
  }
  KVHAUL_ASSIGN_OR_RETURN(gpu->to_host_, transport::NewStream());
  KVHAUL_ASSIGN_OR_RETURN(gpu->from_host_, transport::NewStream());
  KVHAUL_RETURN_IF_ERROR(host_ring.Pin(ordinal));
  return gpu;
}

void Gpu::Gather(const std::vector<Share>& shares, const Chunk& chunk, void* host, Summed done) {
  Done gathered = WithSums(chunk, shares.size(), std::move(done));
  if (host != nullptr) {
    gathered = [this, chunk, host, done = std::move(gathered)](const absl::Status& status) mutable {
      if (!status.ok()) return done(status);
      CrossBus(host, ring_->Slot(chunk).region.data(), chunk, to_host_.get(), std::move(done));
    };
  }
  cudaStream_t stream = NextStream();
  cudaError_t queued = cudaSuccess;
  if (BytesOfShares(shares) != chunk.bytes)  // There are gaps.
    queued = cudaMemsetAsync(ring_->Slot(chunk).region.data(), 0, chunk.bytes, stream);
  if (queued == cudaSuccess) queued = QueueCopies(shares, chunk, /*from_slot=*/false, stream);
  Await(stream, queued, std::move(gathered));
}

void Gpu::Scatter(std::vector<Share> shares, const Chunk& chunk, const void* host, Summed done) {
  Done scattered = WithSums(chunk, shares.size(), std::move(done));
  Done scatter = [this, shares = std::move(shares), chunk,
                  done = std::move(scattered)](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    cudaStream_t stream = NextStream();
    Await(stream, QueueCopies(shares, chunk, /*from_slot=*/true, stream), std::move(done));
  };
  if (host == nullptr) return scatter(absl::OkStatus());
  CrossBus(ring_->Slot(chunk).region.data(), host, chunk, from_host_.get(), std::move(scatter));
}

void Gpu::CrossBus(void* to, const void* from, const Chunk& chunk, cudaStream_t stream, Done done) {
  Await(stream, cudaMemcpyAsync(to, from, chunk.bytes, cudaMemcpyDefault, stream), std::move(done));
}

kernels::BlockSums& Gpu::SumsOf(const Chunk& chunk, size_t share) const {
  return static_cast<kernels::BlockSums*>(sums_->region().data())[chunk.slot * kMaxShares + share];
}

// A launch has one sum, so each share gets its own.
cudaError_t Gpu::QueueCopies(const std::vector<Share>& shares, const Chunk& chunk, bool from_slot,
                             cudaStream_t stream) {
  const kernels::Packed slot = {from_slot, ring_->Slot(chunk).region.address};
  cudaError_t error = cudaSuccess;
  for (size_t i = 0; i < shares.size() && error == cudaSuccess; ++i) {
    error = chunk.summed ? kernels::CopyAndSumOnGpu(shares[i], slot, SumsOf(chunk, i), stream)
                         : kernels::CopyOnGpu(shares[i], stream);
  }
  return error;
}

Done Gpu::WithSums(const Chunk& chunk, size_t shares, Summed done) const {
  return [this, chunk, shares, done = std::move(done)](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    Sums sums(shares);
    for (size_t i = 0; i < shares && chunk.summed; ++i) sums[i] = SumsOf(chunk, i).total();
    done(std::move(sums));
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
