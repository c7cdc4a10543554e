#include <cuda_bf16.h>
#include <mma.h>

#include "cli/bench/model_kernels.h"

namespace kvhaul::cli {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kSide = 16;
constexpr int kTileElements = kSide * kSide;
constexpr int kInputTiles = kInputColumns / kSide;
constexpr int kWarpThreads = 32;
constexpr int kWarps = kTileElements / kWarpThreads;  // A thread for each element of a tile.
constexpr int kBlocksPerMultiprocessor = 4;           // Leaves registers for several loads at once.
static_assert(kBatchRows == kSide && kInputTiles % kWarps == 0);

__device__ int64_t GpuNanoseconds() {
  int64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void SpinKernel(int64_t nanoseconds) {
  const int64_t end = GpuNanoseconds() + nanoseconds;
  while (GpuNanoseconds() < end) {
  }
}

// A block makes one tile of the output. Its warps split the inner dimension, so that enough loads
// are in flight to fill the memory.
__global__ __launch_bounds__(kTileElements, kBlocksPerMultiprocessor) void MultiplyKernel(
    const __nv_bfloat16* __restrict__ input, const __nv_bfloat16* __restrict__ weights,
    float* __restrict__ output) {
  const int warp = threadIdx.x / kWarpThreads;
  weights += size_t{blockIdx.x} * kInputTiles * kTileElements;

  wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float> sum;
  wmma::fill_fragment(sum, 0.0F);
#pragma unroll 4
  for (int step = 0; step < kInputTiles / kWarps; ++step) {
    const int at = (step * kWarps + warp) * kTileElements;
    wmma::fragment<wmma::matrix_a, kSide, kSide, kSide, __nv_bfloat16, wmma::row_major> rows;
    wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, __nv_bfloat16, wmma::col_major> columns;
    wmma::load_matrix_sync(rows, input + at, kSide);
    wmma::load_matrix_sync(columns, weights + at, kSide);
    wmma::mma_sync(sum, rows, columns, sum);
  }

  __shared__ __align__(32) float parts[kWarps][kTileElements];
  wmma::store_matrix_sync(parts[warp], sum, kSide, wmma::mem_row_major);
  __syncthreads();
  float element = 0;
  for (const auto& part : parts) element += part[threadIdx.x];
  output[blockIdx.x * kTileElements + threadIdx.x] = element;
}

}  // namespace

cudaError_t Spin(int64_t nanoseconds, cudaStream_t stream) {
  void* arguments[] = {&nanoseconds};
  return cudaLaunchKernel(SpinKernel, 1, 1, arguments, 0, stream);
}

cudaError_t Multiply(const void* input, const void* weights, void* output, cudaStream_t stream) {
  void* arguments[] = {static_cast<void*>(&input), static_cast<void*>(&weights),
                       static_cast<void*>(&output)};
  return cudaLaunchKernel(MultiplyKernel, kOutputColumns / kSide, kTileElements, arguments, 0,
                          stream);
}

}  // namespace kvhaul::cli
