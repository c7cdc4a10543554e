#include <array>

#include "kernels/marks.h"

namespace kvhaul::kernels {
namespace {

__global__ void SetPassKernel(uint64_t* current_pass, uint64_t pass) {
  *current_pass = Mark(pass, 0);
}

__global__ void MarkKernel(uint64_t* current_pass, volatile uint64_t* ring, uint32_t steps) {
  const uint64_t mark = *current_pass = Advanced(*current_pass, steps);
  __threadfence_system();
  ring[(mark >> kStepBits) % kMarkRingWords] = mark;
}

template <typename Kernel, typename... Arguments>
cudaError_t LaunchOneThread(Kernel* kernel, cudaStream_t stream, Arguments... arguments) {
  std::array<void*, sizeof...(arguments)> pointers = {static_cast<void*>(&arguments)...};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), 1, 1, pointers.data(), 0, stream);
}

}  // namespace

cudaError_t SetPass(uint64_t* current_pass, uint64_t pass, cudaStream_t stream) {
  return LaunchOneThread(SetPassKernel, stream, current_pass, pass);
}

cudaError_t MarkSteps(uint64_t* current_pass, uint64_t* ring, uint32_t steps, cudaStream_t stream) {
  return LaunchOneThread(MarkKernel, stream, current_pass, ring, steps);
}

}  // namespace kvhaul::kernels
