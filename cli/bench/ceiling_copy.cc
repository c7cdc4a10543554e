#include <cstring>
#include <memory>
#include <vector>

#include "cli/bench/ceiling.h"
#include "cli/bench/cuda_status.h"
#include "cli/bench/trials.h"

namespace kvhaul::cli {
namespace {

using CudaBuffer = std::unique_ptr<void, cudaError_t (*)(void*)>;

Result<CudaBuffer> Allocate(bool on_device) {
  void* data = nullptr;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(on_device ? cudaMalloc(&data, kTrialBytes) : cudaMallocHost(&data, kTrialBytes),
                 "allocating"));
  return CudaBuffer(data, on_device ? &cudaFree : &cudaFreeHost);
}

Result<Ceiling> MeasureMemcpy() {
  const std::vector<char> from(kTrialBytes, 1);
  std::vector<char> to(kTrialBytes, 2);
  KVHAUL_ASSIGN_OR_RETURN(const double speed, BestGbPerS(kTrialBytes, [&] {
                            std::memcpy(to.data(), from.data(), kTrialBytes);
                            asm volatile("" : : "r"(to.data()) : "memory");  // Nobody reads it.
                            return Status();
                          }));
  return Ceiling{speed, "one memcpy"};
}

}  // namespace

Result<Ceiling> MeasureCopy(Memory from, Memory to) {
  const bool from_device = from == Memory::kDevice;
  const bool to_device = to == Memory::kDevice;
  if (!from_device && !to_device) return MeasureMemcpy();

  KVHAUL_ASSIGN_OR_RETURN(const CudaBuffer source, Allocate(from_device));
  KVHAUL_ASSIGN_OR_RETURN(const CudaBuffer destination, Allocate(to_device));
  const auto copy = [&] {
    KVHAUL_RETURN_IF_ERROR(CudaStatus(
        cudaMemcpy(destination.get(), source.get(), kTrialBytes, cudaMemcpyDefault), "copying"));
    return CudaStatus(cudaStreamSynchronize(nullptr), "copying");
  };
  KVHAUL_ASSIGN_OR_RETURN(const double speed, BestGbPerS(kTrialBytes, copy));
  return Ceiling{speed, absl::StrCat("one cudaMemcpy, ", from_device ? "device" : "pinned", " to ",
                                     to_device ? "device" : "pinned")};
}

}  // namespace kvhaul::cli
