#include "cli/bench/products.h"

#include <cmath>
#include <deque>

#include "cli/bench/model_kernels.h"

namespace kvhaul::cli {
namespace {

constexpr size_t kMatrices = 8;  // 512 MiB, ten times an H100's L2. A step uses each once.
// Enough that the GPU never waits for us, and too few for a launch to block inside the driver,
// where it could hold up the transfer's own launches.
constexpr size_t kStepsInFlight = 16;
constexpr int64_t kTrialSteps = 64;
constexpr int kFiller = 0x3C;  // Two of these are about 0.01 in bf16.

}  // namespace

Result<Products> Products::Create() {
  Products products;
  KVHAUL_ASSIGN_OR_RETURN(products.input_, NewDeviceMemory(kInputBytes));
  KVHAUL_ASSIGN_OR_RETURN(products.weights_, NewDeviceMemory(kMatrices * kWeightBytes));
  KVHAUL_ASSIGN_OR_RETURN(products.output_, NewDeviceMemory(kOutputBytes));
  KVHAUL_ASSIGN_OR_RETURN(products.stream_, NewStream());
  const auto fill = [&](const DeviceMemory& memory, size_t bytes) {
    return CudaStatus(cudaMemsetAsync(memory.get(), kFiller, bytes, products.stream_.get()),
                      "filling a matrix");
  };
  KVHAUL_RETURN_IF_ERROR(fill(products.input_, kInputBytes));
  KVHAUL_RETURN_IF_ERROR(fill(products.weights_, kMatrices * kWeightBytes));
  KVHAUL_RETURN_IF_ERROR(products.Run().status());  // Loads the kernel.
  return products;
}

Status Products::SizeTo(double seconds) {
  steps_ = kTrialSteps;
  KVHAUL_RETURN_IF_ERROR(Run().status());  // Wakes the GPU.
  KVHAUL_ASSIGN_OR_RETURN(const double trial, Run());
  steps_ = std::ceil(seconds / trial * kTrialSteps);
  return {};
}

Status Products::QueueStep() {
  for (size_t i = 0; i < kMatrices; ++i) {
    const char* weights = static_cast<const char*>(weights_.get()) + i * kWeightBytes;
    KVHAUL_RETURN_IF_ERROR(
        CudaStatus(Multiply(input_.get(), weights, output_.get(), stream_.get()), "multiplying"));
  }
  return {};
}

Result<double> Products::Run() {
  KVHAUL_ASSIGN_OR_RETURN(const OwnedEvent start, RecordEvent(stream_.get()));
  std::deque<OwnedEvent> in_flight;
  for (int64_t step = 0; step < steps_; ++step) {
    if (in_flight.size() == kStepsInFlight) {
      KVHAUL_RETURN_IF_ERROR(Await(in_flight.front()));
      in_flight.pop_front();
    }
    KVHAUL_RETURN_IF_ERROR(QueueStep());
    KVHAUL_ASSIGN_OR_RETURN(in_flight.emplace_back(), RecordEvent(stream_.get()));
  }
  KVHAUL_ASSIGN_OR_RETURN(const OwnedEvent end, RecordEvent(stream_.get()));
  return SecondsBetween(start, end);
}

}  // namespace kvhaul::cli
