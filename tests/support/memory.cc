#include "tests/support/memory.h"

#include <cuda.h>
#include <sys/mman.h>

#include <cstring>
#include <string>

#include "kvhaul/status.h"

namespace kvhaul::test {
namespace {

// Linking the driver would keep the tests from starting on a machine without one.
template <typename Function>
auto DriverFunction(const char* name) {
  void* function = nullptr;
  CheckCuda(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  return [=](auto... arguments) {
    if (const CUresult error = reinterpret_cast<Function*>(function)(arguments...)) {
      Die({Code::kInternal, std::string(name) + " failed with " + std::to_string(error)});
    }
  };
}

#define DRIVER(name) DriverFunction<decltype(name)>(#name)

}  // namespace

void CheckCuda(cudaError_t error) {
  if (error != cudaSuccess) Die({Code::kInternal, cudaGetErrorString(error)});
}

int64_t FreeGpuBytes() {
  size_t free = 0;
  size_t total = 0;
  CheckCuda(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(free);
}

Block SparseBlock(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) Die({Code::kResourceExhausted, "mmap failed"});
  madvise(data, bytes, MADV_NOHUGEPAGE);
  return {static_cast<char*>(data), [bytes](char* start) { munmap(start, bytes); }};
}

Block DeviceBlock(size_t bytes) {
  void* data = nullptr;
  CheckCuda(cudaMalloc(&data, bytes));
  return {static_cast<char*>(data), cudaFree};
}

Block VmmBlock(size_t bytes, bool exportable) {
  CheckCuda(cudaSetDevice(0));
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  if (exportable) properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  size_t step = 0;
  DRIVER(cuMemGetAllocationGranularity)(&step, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  bytes = (bytes + step - 1) / step * step;

  CUdeviceptr base = 0;
  DRIVER(cuMemAddressReserve)(&base, bytes, 0, 0, 0);
  for (size_t offset = 0; offset < bytes; offset += step) {
    CUmemGenericAllocationHandle handle = 0;
    DRIVER(cuMemCreate)(&handle, step, &properties, 0);
    DRIVER(cuMemMap)(base + offset, step, 0, handle, 0);
    DRIVER(cuMemRelease)(handle);  // The mapping keeps it alive.
  }
  const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  DRIVER(cuMemSetAccess)(base, bytes, &access, 1);
  return {reinterpret_cast<char*>(base), [=](char*) {
            for (size_t at = 0; at < bytes; at += step) DRIVER(cuMemUnmap)(base + at, step);
            DRIVER(cuMemAddressFree)(base, bytes);
          }};
}

void CopyBytes(void* to, const void* from, size_t bytes, bool on_device) {
  if (!on_device) {
    std::memcpy(to, from, bytes);
    return;
  }
  CheckCuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  CheckCuda(cudaStreamSynchronize(nullptr));  // From pageable memory, cudaMemcpy may return early.
}

// ThreadSanitizer still sees the writes, through memcpy. Watching the search would take it minutes.
[[gnu::no_sanitize_thread]] void UpdateBytes(char* to, const char* from, size_t bytes,
                                             bool on_device) {
  if (on_device) return CopyBytes(to, from, bytes, on_device);
  for (size_t at = 0; at < bytes;) {
    while (at < bytes && to[at] == from[at]) ++at;
    const size_t start = at;
    while (at < bytes && to[at] != from[at]) ++at;
    std::memcpy(to + start, from + start, at - start);
  }
}

}  // namespace kvhaul::test
