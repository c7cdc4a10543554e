#ifndef KVHAUL_KERNELS_ROWS_ROWS_CUDA_H_
#define KVHAUL_KERNELS_ROWS_ROWS_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>

#include "kernels/rows/job.h"

namespace kvhaul::kernels {

// Queues the job on a stream of the current GPU. `slots` is as for ForEachLaunch, and is not needed
// after the call.
cudaError_t TranscodeOnGpu(const RowJob& job, std::span<const int32_t> slots, cudaStream_t stream);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_ROWS_ROWS_CUDA_H_
