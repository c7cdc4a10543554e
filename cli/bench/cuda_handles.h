// Owners of CUDA streams, events and memory.

#ifndef KVHAUL_CLI_BENCH_CUDA_HANDLES_H_
#define KVHAUL_CLI_BENCH_CUDA_HANDLES_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "base/status_macros.h"
#include "cli/bench/cuda_status.h"

namespace kvhaul::cli {

struct CudaDeleter {
  // Waits first, since queued work may use what is destroyed next.
  void operator()(cudaStream_t stream) const {
    cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
  }
  void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  void operator()(void* memory) const { cudaFree(memory); }
};

using OwnedStream = std::unique_ptr<CUstream_st, CudaDeleter>;
using OwnedEvent = std::unique_ptr<CUevent_st, CudaDeleter>;
using DeviceMemory = std::unique_ptr<void, CudaDeleter>;

inline Result<OwnedStream> NewStream() {
  cudaStream_t stream = nullptr;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream"));
  return OwnedStream(stream);
}

inline Result<DeviceMemory> NewDeviceMemory(size_t bytes) {
  void* memory = nullptr;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaMalloc(&memory, bytes), "allocating device memory"));
  return DeviceMemory(memory);
}

// An event that happens after the work now queued on the stream.
inline Result<OwnedEvent> RecordEvent(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaEventCreate(&event), "creating an event"));
  OwnedEvent owned(event);
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaEventRecord(event, stream), "recording an event"));
  return owned;
}

inline Status Await(const OwnedEvent& event) {
  return CudaStatus(cudaEventSynchronize(event.get()), "waiting for the GPU");
}

// Waits for `end`.
inline Result<double> SecondsBetween(const OwnedEvent& start, const OwnedEvent& end) {
  KVHAUL_RETURN_IF_ERROR(Await(end));
  float milliseconds = 0;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "reading an event"));
  return milliseconds / 1e3;
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_CUDA_HANDLES_H_
