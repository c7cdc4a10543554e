// Errors and ownership for CUDA.

#ifndef KVHAUL_TRANSPORT_MEMORY_CUDA_H_
#define KVHAUL_TRANSPORT_MEMORY_CUDA_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace kvhaul::transport {

absl::Status CudaStatus(cudaError_t error, std::string_view doing);
absl::Status CudaStatus(CUresult error, std::string_view doing);

// The driver's functions that the runtime lacks. None of them opens a context.
struct Driver {
  // Null if there is no driver. It is loaded at run time, so that one binary runs anywhere.
  static const Driver* Get();

  decltype(&cuGetErrorString) get_error_string;
  decltype(&cuCtxGetDevice) context_device;
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuPointerGetAttributes) pointer_attributes;
  decltype(&cuMemGetAddressRange) address_range;
  decltype(&cuMemRetainAllocationHandle) retain_handle;
  decltype(&cuMemRelease) release_handle;
  decltype(&cuMemExportToShareableHandle) export_handle;
  decltype(&cuMemImportFromShareableHandle) import_handle;
  decltype(&cuMemAddressReserve) reserve_addresses;
  decltype(&cuMemAddressFree) free_addresses;
  decltype(&cuMemMap) map;
  decltype(&cuMemUnmap) unmap;
  decltype(&cuMemSetAccess) set_access;
};

// The GPU that the calling thread already has a context on.
std::optional<int> CurrentGpu();

// Makes a GPU current, or none, and restores what the thread had, which may be no context at all.
// Within it, our calls do not break a graph capture on another thread.
class GpuScope {
 public:
  explicit GpuScope(std::optional<int> gpu);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  CUcontext previous_ = nullptr;
  std::optional<cudaStreamCaptureMode> capture_mode_;
};

// The same for good, on a thread of our own.
void AdoptGpu(int gpu);

struct CudaDeleter {
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
};
using CudaStream = std::unique_ptr<CUstream_st, CudaDeleter>;
using CudaEvent = std::unique_ptr<CUevent_st, CudaDeleter>;

// On the current GPU. It has the highest priority and does not wait for the default stream.
absl::StatusOr<CudaStream> NewStream();
absl::StatusOr<CudaEvent> RecordEvent(cudaStream_t stream);
// Later work on the stream waits for the event.
absl::Status AwaitEvent(const CudaEvent& event, cudaStream_t stream);
absl::Status CheckNotCapturing(cudaStream_t stream);
// Nothing while the work before the event is still running.
std::optional<absl::Status> PollEvent(const CudaEvent& event);

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_MEMORY_CUDA_H_
