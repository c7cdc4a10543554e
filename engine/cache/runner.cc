#include "engine/cache/runner.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/cache/slot_table.h"
#include "engine/status.h"
#include "kernels/copy_cpu.h"
#include "kernels/copy_cuda.h"
#include "kernels/copy_engine.h"

namespace kvhaul::engine {
namespace {

bool CrossesBus(const Job& job) { return job.from != Memory::kDevice || job.to != Memory::kDevice; }
bool LooksUp(const Job& job) { return !job.lookups.empty(); }

std::vector<kernels::Box> BoxesOf(std::span<const Job> jobs) {
  std::vector<kernels::Box> boxes(jobs.size());
  std::ranges::transform(jobs, boxes.begin(), &Job::box);
  return boxes;
}

}  // namespace

Runner::Runner(std::optional<int> gpu, const CopyOptions& options)
    : gpu_(gpu),
      stream_(options.stream),
      method_(options.method),
      block_quota_(options.block_quota),
      skipped_(options.skipped) {
  if (gpu) scope_.emplace(gpu);
}

absl::Status Runner::LoadKernels() {
  return transport::CudaStatus(kernels::LoadGpuKernels(), "to load kvhaul's kernels");
}

absl::Status Runner::Check(std::span<const Job> jobs) const {
  if (block_quota_ < 0) return Invalid("block_quota is negative");
  if (!gpu_) return absl::OkStatus();
  for (const Job& job : jobs) {
    if (job.from == Memory::kHost || job.to == Memory::kHost) {
      return Invalid("host memory must be pinned for a copy to or from a GPU");
    }
  }
  if (std::ranges::none_of(jobs, LooksUp)) return absl::OkStatus();
  if (method_ == CopyMethod::kEngine) {
    return Invalid("the copy engine cannot follow a map or addresses that are on the GPU");
  }
  return CheckSkippedWord(skipped_, *gpu_);
}

bool Runner::ByEngine(const Job& job) const {
  if (method_ != CopyMethod::kAuto) return method_ == CopyMethod::kEngine;
  return block_quota_ == 0 && job.from != job.to && !LooksUp(job) && kernels::SuitsEngine(job.box);
}

cudaError_t Runner::Launch(std::span<const Job> alike) const {
  const bool crosses_bus = std::ranges::any_of(alike, CrossesBus);
  const int quota = block_quota_ == 0 && crosses_bus ? kernels::kBlocksAcrossBus : block_quota_;
  if (!LooksUp(alike.front())) return kernels::CopyOnGpu(BoxesOf(alike), stream_, quota);
  kernels::Lookups lookups = alike.front().lookups;
  lookups.skipped = skipped_;
  return kernels::CopyOnGpu(BoxesOf(alike), lookups, stream_, quota);
}

absl::Status Runner::Run(std::span<const Job> jobs) const {
  if (!gpu_) {
    kernels::CopyOnCpu(BoxesOf(jobs), kernels::Stores::kStreaming);
    return absl::OkStatus();
  }
  const auto queued = [](cudaError_t error) {
    return transport::CudaStatus(error, "to queue a copy");
  };
  std::vector<Job> alike;
  for (const Job& job : jobs) {
    if (ByEngine(job)) {
      KVHAUL_RETURN_IF_ERROR(queued(kernels::CopyByEngine(job.box, stream_)));
      continue;
    }
    if (!alike.empty() && alike.front().lookups != job.lookups) {
      KVHAUL_RETURN_IF_ERROR(queued(Launch(std::exchange(alike, {}))));
    }
    alike.push_back(job);
  }
  return alike.empty() ? absl::OkStatus() : queued(Launch(alike));
}

absl::StatusOr<std::shared_ptr<void>> Runner::Scratch(int64_t bytes) const {
  if (!gpu_) {
    KVHAUL_ASSIGN_OR_RETURN(const std::shared_ptr<transport::Allocation> memory,
                            transport::Allocation::Private(bytes));
    return std::shared_ptr<void>(memory, memory->region().data());
  }
  // Ordered by the stream, so it neither blocks nor breaks a graph capture.
  void* data = nullptr;
  KVHAUL_RETURN_IF_ERROR(transport::CudaStatus(cudaMallocAsync(&data, bytes, stream_),
                                               absl::StrCat("to allocate ", bytes, " bytes")));
  return std::shared_ptr<void>(data, [stream = stream_](void* own) { cudaFreeAsync(own, stream); });
}

}  // namespace kvhaul::engine
