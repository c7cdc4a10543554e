#include "tests/conformance/ipc_mappings.h"

#include <cuda_runtime_api.h>

#include <atomic>

#include "tests/conformance/original.h"

namespace kvhaul::test {
namespace {

std::atomic<int> open_mappings = 0;

}  // namespace

int OpenIpcMappings() { return open_mappings; }

}  // namespace kvhaul::test

// These stand in front of the CUDA runtime's own.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaIpcOpenMemHandle(void** data, cudaIpcMemHandle_t handle, unsigned flags) {
  const cudaError_t error = KVHAUL_ORIGINAL(cudaIpcOpenMemHandle)(data, handle, flags);
  if (error == cudaSuccess) ++kvhaul::test::open_mappings;
  return error;
}

cudaError_t cudaIpcCloseMemHandle(void* data) {
  const cudaError_t error = KVHAUL_ORIGINAL(cudaIpcCloseMemHandle)(data);
  if (error == cudaSuccess) --kvhaul::test::open_mappings;
  return error;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
