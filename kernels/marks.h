// How a stream tells the host of its progress without an event, which a graph could not hold.

#ifndef KVHAUL_KERNELS_MARKS_H_
#define KVHAUL_KERNELS_MARKS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace kvhaul::kernels {

// Each pass has a word, in a ring, with its own number above the count of its finished steps.
inline constexpr uint64_t kMarkRingWords = 1024;
inline constexpr int kStepBits = 16;

constexpr uint64_t Mark(uint64_t pass, uint32_t steps) { return pass << kStepBits | steps; }

// A mark never falls, even if a graph is replayed.
constexpr uint64_t Advanced(uint64_t mark, uint32_t steps) {
  const uint64_t next = Mark(mark >> kStepBits, steps);
  return next > mark ? next : mark;
}

// `current_pass` is the latest mark, in device memory, and `ring` in pinned memory.
cudaError_t SetPass(uint64_t* current_pass, uint64_t pass, cudaStream_t stream);
cudaError_t MarkSteps(uint64_t* current_pass, uint64_t* ring, uint32_t steps, cudaStream_t stream);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_MARKS_H_
