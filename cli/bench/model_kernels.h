// What stands in for a model on the GPU.

#ifndef KVHAUL_CLI_BENCH_MODEL_KERNELS_H_
#define KVHAUL_CLI_BENCH_MODEL_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace kvhaul::cli {

// Keeps the stream busy for that long, with one thread.
cudaError_t Spin(int64_t nanoseconds, cudaStream_t stream);

// A product as in decode: few rows, so that its time is that of reading the weights.
inline constexpr size_t kBatchRows = 16;
inline constexpr size_t kInputColumns = 4096;
inline constexpr size_t kOutputColumns = 8192;
inline constexpr size_t kInputBytes = kBatchRows * kInputColumns * 2;       // bf16
inline constexpr size_t kWeightBytes = kInputColumns * kOutputColumns * 2;  // bf16
inline constexpr size_t kOutputBytes = kBatchRows * kOutputColumns * 4;     // fp32

// All three matrices are stored as contiguous tiles of 16 x 16.
cudaError_t Multiply(const void* input, const void* weights, void* output, cudaStream_t stream);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_MODEL_KERNELS_H_
