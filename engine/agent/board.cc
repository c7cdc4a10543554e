#include "engine/agent/board.h"

#include <algorithm>

#include "base/status_macros.h"
#include "kernels/marks.h"

namespace kvhaul::engine {

using kernels::kMarkRingWords;
using transport::Allocation;

absl::StatusOr<std::unique_ptr<Board>> Board::Create(std::optional<int> gpu, int layers) {
  auto board = std::make_unique<Board>();
  board->gpu_ = gpu;
  board->layers_ = layers;
  KVHAUL_ASSIGN_OR_RETURN(board->ring_, Allocation::Private(kMarkRingWords * sizeof(uint64_t)));
  if (!gpu) return board;
  KVHAUL_RETURN_IF_ERROR(board->ring_->Pin(*gpu));
  KVHAUL_ASSIGN_OR_RETURN(board->current_pass_, Allocation::OnGpu(*gpu, sizeof(uint64_t)));

  // CUDA loads a kernel at its first launch, which may wait for all that is running.
  const transport::GpuScope scope(gpu);
  KVHAUL_ASSIGN_OR_RETURN(const transport::CudaStream stream, transport::NewStream());
  KVHAUL_RETURN_IF_ERROR(
      board->OnGpu([&](uint64_t* current) { return kernels::SetPass(current, 0, stream.get()); }));
  KVHAUL_RETURN_IF_ERROR(board->Mark(0, stream.get()));
  KVHAUL_RETURN_IF_ERROR(transport::CudaStatus(cudaStreamSynchronize(stream.get()), "to publish"));
  return board;
}

absl::StatusOr<uint64_t> Board::Begin(cudaStream_t stream) {
  const uint64_t pass = last_begun_ + 1;
  if (pass - last_over_ >= kMarkRingWords) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMarkRingWords - 1, " passes have begun and not been published"));
  }
  if (gpu_) {
    KVHAUL_RETURN_IF_ERROR(transport::CheckNotCapturing(stream));
    KVHAUL_RETURN_IF_ERROR(
        OnGpu([&](uint64_t* current) { return kernels::SetPass(current, pass, stream); }));
  }
  return last_begun_ = pass;
}

absl::Status Board::Mark(int layers, cudaStream_t stream) {
  auto* const ring = static_cast<uint64_t*>(ring_->region().data());
  if (gpu_)
    return OnGpu(
        [&](uint64_t* current) { return kernels::MarkSteps(current, ring, layers, stream); });
  const std::atomic_ref<uint64_t> word = WordOf(last_begun_);
  word = std::max<uint64_t>(word, kernels::Mark(last_begun_, layers));
  return absl::OkStatus();
}

absl::Status Board::OnGpu(absl::FunctionRef<cudaError_t(uint64_t*)> launch) const {
  std::optional<transport::GpuScope> scope;
  if (transport::CurrentGpu() != gpu_) scope.emplace(gpu_);
  return transport::CudaStatus(launch(static_cast<uint64_t*>(current_pass_->region().data())),
                               "to publish");
}

std::atomic_ref<uint64_t> Board::WordOf(uint64_t pass) const {
  return std::atomic_ref(static_cast<uint64_t*>(ring_->region().data())[pass % kMarkRingWords]);
}

int Board::LayersOf(const Pass& pass) const {
  const uint64_t word = WordOf(pass.number).load(std::memory_order_acquire);
  return word >> kernels::kStepBits == pass.number ? word - kernels::Mark(pass.number, 0) : 0;
}

bool Board::Poll(Node& node) {
  for (; !passes_.empty(); passes_.pop_front()) {
    Pass& pass = passes_.front();
    // Read first: once a later pass has a mark, this one's word is final.
    const bool overtaken = std::any_of(passes_.begin() + 1, passes_.end(),
                                       [this](const Pass& later) { return LayersOf(later) != 0; });
    if (const int layers = LayersOf(pass); layers > pass.layers) {
      pass.layers = layers;
      for (const auto& [send, tokens] : pass.tokens_by_send) node.Publish(send, {layers, tokens});
    }
    const bool wanted = std::ranges::any_of(
        pass.tokens_by_send, [&](const auto& entry) { return node.IsSending(entry.first); });
    if (wanted && !overtaken && pass.layers < layers_) return true;
    last_over_ = pass.number;
  }
  return false;
}

}  // namespace kvhaul::engine
