// Where there is no GPU, these stand in for CUDA's streams of host functions and their events. So
// stream order is also tested on the paths that no GPU at hand can take, such as RDMA.

#include <cuda_runtime_api.h>

#include <future>

#include "kvhaul/pool.h"
#include "tests/conformance/original.h"

// What CUDA's handles point to.
struct CUstream_st {
  std::shared_future<void> last = std::async(std::launch::async, [] {});
};
struct CUevent_st {
  std::shared_future<void> work;
};

#define ON_A_GPU_CALL(function, ...) \
  if (kvhaul::GpuCount() > 0) return KVHAUL_ORIGINAL(function)(__VA_ARGS__)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  ON_A_GPU_CALL(cudaStreamCreateWithFlags, stream, flags);
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  ON_A_GPU_CALL(cudaLaunchHostFunc, stream, function, argument);
  stream->last = std::async(std::launch::async, [=, before = stream->last] {
    before.wait();
    function(argument);
  });
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  ON_A_GPU_CALL(cudaStreamIsCapturing, stream, status);
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ON_A_GPU_CALL(cudaStreamSynchronize, stream);
  stream->last.wait();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  ON_A_GPU_CALL(cudaStreamDestroy, stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  ON_A_GPU_CALL(cudaEventCreateWithFlags, event, flags);
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  ON_A_GPU_CALL(cudaEventRecord, event, stream);
  event->work = stream->last;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  ON_A_GPU_CALL(cudaEventQuery, event);
  const bool over = event->work.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return over ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  ON_A_GPU_CALL(cudaEventDestroy, event);
  delete event;
  return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
