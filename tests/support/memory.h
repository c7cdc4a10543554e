// Memory of the kinds that serving engines hand to Agent::Register.

#ifndef KVHAUL_TESTS_SUPPORT_MEMORY_H_
#define KVHAUL_TESTS_SUPPORT_MEMORY_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace kvhaul::test {

using Block = std::shared_ptr<char>;

// Zeroed host memory, which takes no room until it is touched.
Block SparseBlock(size_t bytes);
Block DeviceBlock(size_t bytes);
// One address range over many of the smallest handles of CUDA's VMM API.
Block VmmBlock(size_t bytes, bool exportable);

// Between host memory and, if `on_device`, GPU memory. Otherwise it leaves CUDA alone.
void CopyBytes(void* to, const void* from, size_t bytes, bool on_device);

// The same, but it leaves host bytes alone that are already right, since a send may be reading
// them.
void UpdateBytes(char* to, const char* from, size_t bytes, bool on_device);

// Of the whole GPU, so other processes must leave it alone while a test compares two of these.
int64_t FreeGpuBytes();

// Dies on an error.
void CheckCuda(cudaError_t error);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_MEMORY_H_
