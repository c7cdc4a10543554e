#include "tools/checksums/compare.h"

namespace kvhaul::checksums {
namespace {

constexpr int kThreads = 256;

__global__ void MarkKernel(PagePair* pairs) {
  PagePair& pair = pairs[blockIdx.x];
  bool differs = false;
  for (size_t i = threadIdx.x; i < pair.words; i += kThreads) {
    differs |= pair.sent[i] != pair.received[i];
  }
  if (__syncthreads_or(differs) != 0 && threadIdx.x == 0) pair.differs = true;
}

}  // namespace

cudaError_t MarkDiffering(PagePair* pairs, size_t count, cudaStream_t stream) {
  void* arguments[] = {static_cast<void*>(&pairs)};
  return cudaLaunchKernel(MarkKernel, count, kThreads, arguments, 0, stream);
}

}  // namespace kvhaul::checksums
