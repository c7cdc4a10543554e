#include "transport/memory/cuda.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace kvhaul::transport {
namespace {

std::optional<Driver> LoadDriver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return std::nullopt;
  bool complete = true;
  const auto load = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    complete &= function != nullptr;
  };
  Driver driver{};
  load(driver.get_error_string, "cuGetErrorString");
  load(driver.context_device, "cuCtxGetDevice");
  load(driver.get_context, "cuCtxGetCurrent");
  load(driver.set_context, "cuCtxSetCurrent");
  load(driver.pointer_attributes, "cuPointerGetAttributes");
  load(driver.address_range, "cuMemGetAddressRange_v2");
  load(driver.retain_handle, "cuMemRetainAllocationHandle");
  load(driver.release_handle, "cuMemRelease");
  load(driver.export_handle, "cuMemExportToShareableHandle");
  load(driver.import_handle, "cuMemImportFromShareableHandle");
  load(driver.reserve_addresses, "cuMemAddressReserve");
  load(driver.free_addresses, "cuMemAddressFree");
  load(driver.map, "cuMemMap");
  load(driver.unmap, "cuMemUnmap");
  load(driver.set_access, "cuMemSetAccess");
  return complete ? std::optional(driver) : std::nullopt;
}

absl::Status Failure(bool out_of_memory, std::string_view doing, std::string_view cause) {
  return {out_of_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat("CUDA failed ", doing, ": ", cause)};
}

}  // namespace

absl::Status CudaStatus(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or the caller's next check would find our error.
  return Failure(error == cudaErrorMemoryAllocation, doing, cudaGetErrorString(error));
}

absl::Status CudaStatus(CUresult error, std::string_view doing) {
  if (error == CUDA_SUCCESS) return absl::OkStatus();
  const char* text = nullptr;
  Driver::Get()->get_error_string(error, &text);
  return Failure(error == CUDA_ERROR_OUT_OF_MEMORY, doing,
                 text != nullptr ? text : "unknown error");
}

const Driver* Driver::Get() {
  static const std::optional<Driver> driver = LoadDriver();
  return driver ? &*driver : nullptr;
}

std::optional<int> CurrentGpu() {
  CUdevice gpu = 0;
  const Driver* driver = Driver::Get();
  if (driver == nullptr || driver->context_device(&gpu) != CUDA_SUCCESS) return std::nullopt;
  return gpu;
}

GpuScope::GpuScope(std::optional<int> gpu) {
  if (const Driver* driver = Driver::Get()) {
    driver->get_context(&previous_);
    if (!gpu) driver->set_context(nullptr);
  }
  if (!gpu) return;
  cudaSetDevice(*gpu);  // A failure shows in the next call.
  cudaThreadExchangeStreamCaptureMode(&capture_mode_.emplace(cudaStreamCaptureModeRelaxed));
}

GpuScope::~GpuScope() {
  if (capture_mode_) cudaThreadExchangeStreamCaptureMode(&*capture_mode_);
  if (const Driver* driver = Driver::Get()) driver->set_context(previous_);
}

void AdoptGpu(int gpu) {
  cudaSetDevice(gpu);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
}

absl::StatusOr<CudaStream> NewStream() {
  int lowest = 0;
  int highest = 0;
  cudaDeviceGetStreamPriorityRange(&lowest, &highest);
  cudaStream_t stream = nullptr;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(
      cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest), "to create a stream"));
  return CudaStream(stream);
}

absl::StatusOr<CudaEvent> RecordEvent(cudaStream_t stream) {
  cudaEvent_t created = nullptr;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "to create an event"));
  CudaEvent event(created);
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaEventRecord(created, stream), "to record an event"));
  return event;
}

absl::Status AwaitEvent(const CudaEvent& event, cudaStream_t stream) {
  return CudaStatus(cudaStreamWaitEvent(stream, event.get()), "to wait for a stream");
}

absl::Status CheckNotCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (const absl::Status status = CudaStatus(cudaStreamIsCapturing(stream, &capture), "on it");
      !status.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("the stream is not usable: ", status.message()));
  }
  if (capture == cudaStreamCaptureStatusNone) return absl::OkStatus();
  return absl::InvalidArgumentError("the stream is being captured into a graph");
}

std::optional<absl::Status> PollEvent(const CudaEvent& event) {
  const cudaError_t state = cudaEventQuery(event.get());
  if (state == cudaErrorNotReady) return std::nullopt;
  return CudaStatus(state, "in queued work");
}

}  // namespace kvhaul::transport
