#include "engine/cache/progress.h"

#include "base/status_macros.h"
#include "engine/layout/placement.h"
#include "engine/status.h"

namespace kvhaul {

using engine::ToPublic;
using transport::CudaStatus;

absl::Status Progress::Impl::Mark(int first_layer, Stream stream) {
  KVHAUL_ASSIGN_OR_RETURN(transport::CudaEvent event, transport::RecordEvent(stream));
  marks[first_layer] = std::move(event);
  return absl::OkStatus();
}

absl::Status Progress::Impl::Hold(int layer, Stream stream) const {
  const auto later = marks.upper_bound(layer);
  if (later == marks.begin()) return absl::OkStatus();
  KVHAUL_RETURN_IF_ERROR(transport::CheckNotCapturing(stream));
  return transport::AwaitEvent(std::prev(later)->second, stream);
}

Progress::Progress(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Status Progress::WaitLayer(int layer, Stream stream) const {
  KVHAUL_RETURN_IF_ERROR(ToPublic(engine::CheckLayer(layer, impl_->layers)));
  const transport::GpuScope scope(impl_->gpu);  // The null stream is that of the pool's GPU.
  return ToPublic(impl_->Hold(layer, stream));
}

std::optional<Status> Progress::Poll() const {
  if (impl_->marks.empty()) return Status();
  const transport::GpuScope scope(impl_->gpu);
  const std::optional<absl::Status> result = transport::PollEvent(impl_->marks.rbegin()->second);
  if (!result) return std::nullopt;
  return ToPublic(*result);
}

Status Progress::Wait() const {
  if (impl_->marks.empty()) return {};
  const transport::GpuScope scope(impl_->gpu);
  return ToPublic(
      CudaStatus(cudaEventSynchronize(impl_->marks.rbegin()->second.get()), "in a copy"));
}

}  // namespace kvhaul
