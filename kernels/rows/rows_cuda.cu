#include <array>

#include "kernels/rows/rows_cuda.h"
#include "kernels/rows/transcode.h"

namespace kvhaul::kernels {
namespace {

constexpr uint32_t kThreads = 256;

// Neighbours in a warp. `lanes` divides the size of the warp.
struct WarpTeam {
  __device__ uint32_t Max(uint32_t own) const {
    const uint32_t first = threadIdx.x % kWarpSize - lane;
    return __reduce_max_sync(UINT32_MAX >> (kWarpSize - lanes) << first, own);
  }

  uint32_t lane;
  uint32_t lanes;
};

__global__ void TranscodeKernel(const __grid_constant__ RowLaunch launch, uint32_t lanes) {
  const uint32_t block = blockIdx.x * (kThreads / lanes) + threadIdx.x / lanes;
  if (block < launch.blocks) Transcode(launch, block, WarpTeam{threadIdx.x % lanes, lanes});
}

}  // namespace

cudaError_t TranscodeOnGpu(const RowJob& job, std::span<const int32_t> slots, cudaStream_t stream) {
  // An FP4 block has work for only one thread a byte.
  uint32_t lanes = job.segments[0].encoding == Encoding::kFp4Blocks ? kFp4Block / 2 : kWarpSize;
  const uint32_t teams = kThreads / lanes;
  cudaError_t error = cudaSuccess;
  ForEachLaunch(job, slots, [&](RowLaunch& launch) {
    if (error != cudaSuccess) return;
    std::array<void*, 2> arguments = {&launch, &lanes};
    error = cudaLaunchKernel(reinterpret_cast<const void*>(TranscodeKernel),
                             (launch.blocks + teams - 1) / teams, kThreads, arguments.data(), 0,
                             stream);
  });
  return error;
}

}  // namespace kvhaul::kernels
