#include "tests/support/held_stream.h"

#include <algorithm>

namespace kvhaul::test {

HeldStream::HeldStream(const Cache& cache) {
  for (const Cache::Extent& extent : cache.extents()) {
    if (cache.on_device()) {
      device_images_.push_back(DeviceBlock(extent.image.size()));
      CopyBytes(device_images_.back().get(), extent.image.data(), extent.image.size(), true);
    } else {
      host_writes_.push_back(extent);
    }
  }
  CheckCuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  CheckCuda(cudaLaunchHostFunc(stream_, Hold, this));
  for (size_t i = 0; i < device_images_.size(); ++i) {
    const auto& [data, image] = cache.extents()[i];
    CheckCuda(cudaMemcpyAsync(data, device_images_[i].get(), image.size(), cudaMemcpyDeviceToDevice,
                              stream_));
  }
}

HeldStream::~HeldStream() {
  release_.set_value();
  CheckCuda(cudaStreamSynchronize(stream_));
  CheckCuda(cudaStreamDestroy(stream_));
}

void HeldStream::Hold(void* self) {
  const auto& stream = *static_cast<HeldStream*>(self);
  // Bounded, so that a test in which something waits for the whole GPU fails rather than hangs.
  stream.released_.wait_for(std::chrono::seconds(20));
  for (const auto& [data, image] : stream.host_writes_) std::ranges::copy(image, data);
}

}  // namespace kvhaul::test
