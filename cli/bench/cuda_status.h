#ifndef KVHAUL_CLI_BENCH_CUDA_STATUS_H_
#define KVHAUL_CLI_BENCH_CUDA_STATUS_H_

#include <cuda_runtime_api.h>

#include <string_view>

#include "cli/text.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

inline Status CudaStatus(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return {};
  return Error(error == cudaErrorMemoryAllocation ? Code::kResourceExhausted : Code::kInternal,
               action, ": ", cudaGetErrorString(error));
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_CUDA_STATUS_H_
