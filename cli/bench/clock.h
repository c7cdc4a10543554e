#ifndef KVHAUL_CLI_BENCH_CLOCK_H_
#define KVHAUL_CLI_BENCH_CLOCK_H_

#include <chrono>
#include <cstdint>

namespace kvhaul::cli {

using Clock = std::chrono::steady_clock;  // A machine's processes share it.

inline int64_t NowNs() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_CLOCK_H_
