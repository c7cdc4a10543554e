#ifndef KVHAUL_ENGINE_CACHE_RUNNER_H_
#define KVHAUL_ENGINE_CACHE_RUNNER_H_

#include <memory>
#include <optional>
#include <span>

#include "engine/cache/jobs.h"
#include "transport/memory/cuda.h"

namespace kvhaul::engine {

// Runs jobs on the CPU, or queues them on a GPU, which is current while it lives.
class Runner {
 public:
  Runner(std::optional<int> gpu, const CopyOptions& options);

  // For the current GPU. Otherwise the first copy may wait for every kernel that is running.
  static absl::Status LoadKernels();

  // Whether Run can take them.
  absl::Status Check(std::span<const Job> jobs) const;
  // They must not depend on each other, but may on those of earlier calls.
  absl::Status Run(std::span<const Job> jobs) const;
  // Memory for the jobs that are run while the result lives.
  absl::StatusOr<std::shared_ptr<void>> Scratch(int64_t bytes) const;

 private:
  bool ByEngine(const Job& job) const;
  cudaError_t Launch(std::span<const Job> alike) const;

  std::optional<int> gpu_;
  Stream stream_;
  CopyMethod method_;
  int block_quota_;
  int32_t* skipped_;
  std::optional<transport::GpuScope> scope_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_RUNNER_H_
