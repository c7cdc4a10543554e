#ifndef KVHAUL_KERNELS_COPY_CUDA_H_
#define KVHAUL_KERNELS_COPY_CUDA_H_

#include <cuda_runtime_api.h>

#include <array>
#include <numeric>
#include <span>

#include "kernels/box.h"
#include "kernels/checksum.h"
#include "kernels/lookup.h"

namespace kvhaul::kernels {

// A quota with enough loads in flight to fill the bus to host memory. More blocks would only wait.
inline constexpr int kBlocksAcrossBus = 16;

// Queues the copy on `stream`, between device or pinned memory. The boxes' tables may be freed as
// soon as it returns. `block_quota` caps the thread blocks; 0 uses the whole GPU.
cudaError_t CopyOnGpu(std::span<const Box> boxes, cudaStream_t stream, int block_quota = 0);

// The same, for boxes whose slots or buffers are in tables on the GPU.
cudaError_t CopyOnGpu(std::span<const Box> boxes, const Lookups& lookups, cudaStream_t stream,
                      int block_quota = 0);

// Where thread blocks leave their shares of a checksum. It lies in pinned memory, so reading it
// takes no further copy.
struct BlockSums {
  uint64_t total() const { return std::accumulate(of_block.begin(), of_block.end(), uint64_t{0}); }

  // About as many blocks as an H100 runs at once. More would wait for a second wave.
  std::array<uint64_t, 384> of_block;
};

// The same copy. Once it is done, `sums` has the checksum of what it copied.
cudaError_t CopyAndSumOnGpu(std::span<const Box> boxes, Packed packed, BlockSums& sums,
                            cudaStream_t stream);

// CUDA loads a kernel at its first launch, which can wait for every running kernel. This does it
// ahead of time, for the current device.
cudaError_t LoadGpuKernels();

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_COPY_CUDA_H_
