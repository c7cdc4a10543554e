// What the measurements of ceiling.h share.

#ifndef KVHAUL_CLI_BENCH_TRIALS_H_
#define KVHAUL_CLI_BENCH_TRIALS_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/status_macros.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

inline constexpr int64_t kTrialBytes = 256 << 20;  // More than a core's caches hold.
inline constexpr int kMaxTrials = 4;

// The speed of the fastest of a few moves of `bytes`. A slow medium gets fewer.
inline Result<double> BestGbPerS(int64_t bytes, absl::FunctionRef<Status()> move) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point enough = Clock::now() + std::chrono::seconds(1);
  std::chrono::nanoseconds best = std::chrono::nanoseconds::max();
  for (int trial = 0; trial < kMaxTrials; ++trial) {
    const Clock::time_point start = Clock::now();
    KVHAUL_RETURN_IF_ERROR(move());
    const Clock::time_point end = Clock::now();
    best = std::min(best, end - start);
    if (end > enough) break;
  }
  return static_cast<double>(bytes) / best.count();
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_TRIALS_H_
