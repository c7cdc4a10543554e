#include "cli/bench/host_view.h"

#include <utility>

#include "base/status_macros.h"
#include "cli/bench/cuda_status.h"

namespace kvhaul::cli {

HostView::HostView(const Pool& pool, std::span<uint8_t> scratch)
    : scratch_(scratch),
      buffers_{View(pool.kv_buffers(), *pool.memory()),
               View(pool.state_buffers(), *pool.memory())} {}

std::span<uint8_t> HostView::Take(size_t bytes) {
  if (bytes > scratch_.size()) return owned_.emplace_back(bytes);
  return std::exchange(scratch_, scratch_.subspan(bytes)).first(bytes);
}

std::vector<std::span<uint8_t>> HostView::View(const Buffers& buffers, Memory memory) {
  std::vector<std::span<uint8_t>> spans;
  for (size_t i = 0; i < buffers.data_ptrs.size(); ++i) {
    if (memory == Memory::kDevice) {
      shadows_.push_back({buffers.data_ptrs[i], Take(buffers.lengths[i])});
      spans.emplace_back(shadows_.back().host);
    } else {
      spans.emplace_back(static_cast<uint8_t*>(buffers.data_ptrs[i]), buffers.lengths[i]);
    }
  }
  return spans;
}

Status HostView::Upload() {
  if (shadows_.empty()) return {};
  for (const Shadow& shadow : shadows_) {
    KVHAUL_RETURN_IF_ERROR(CudaStatus(
        cudaMemcpy(shadow.device, shadow.host.data(), shadow.host.size(), cudaMemcpyHostToDevice),
        "copying to the pool"));
  }
  // A copy from pageable memory may return before its last bytes have landed.
  return CudaStatus(cudaStreamSynchronize(nullptr), "copying to the pool");
}

Status HostView::Download() {
  for (Shadow& shadow : shadows_) {
    KVHAUL_RETURN_IF_ERROR(CudaStatus(
        cudaMemcpy(shadow.host.data(), shadow.device, shadow.host.size(), cudaMemcpyDeviceToHost),
        "copying from the pool"));
  }
  return {};
}

}  // namespace kvhaul::cli
