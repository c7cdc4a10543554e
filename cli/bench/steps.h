// The steps at which the two sides of a bench meet, in their order, with prefill's messages.

#ifndef KVHAUL_CLI_BENCH_STEPS_H_
#define KVHAUL_CLI_BENCH_STEPS_H_

#include <string>

#include "cli/bench/schedule.h"

namespace kvhaul::cli::step {

// {"flags": Job::shared_flags, "memory": Memory}. Then decode takes kAgreed, or the step that is
// named after a flag that differs.
inline constexpr char kHello[] = "hello 2";  // The number rises when these steps change.
inline constexpr char kAgreed[] = "agreed";

// {"port": of the prefill leader}
inline constexpr char kStarted[] = "started";

// For the warm-up, then for each run of each round. Only the timed part runs between the two.
inline std::string Filled(const Round& round) { return "filled " + round.Name(); }
inline std::string Timed(const Round& round) { return "timed " + round.Name(); }
// {"mismatched_bytes": in prefill's pools, "outcome": PrefillOutcome}
inline std::string Checked(const Round& round) { return "checked " + round.Name(); }

// With --idle, after both sides have paused: {"cpu_percent": the highest of a prefill rank}
inline constexpr char kIdled[] = "idled";

// Decode stops its ranks, and takes one of these to say how it will measure the ceiling.
inline constexpr char kByCopy[] = "ceiling by copy";
inline constexpr char kBySockets[] = "ceiling by sockets";
inline constexpr char kByRead[] = "ceiling by read";

// {"port": where prefill, whose ranks have stopped too, serves the measurement}. Then decode
// leaves.
inline constexpr char kServing[] = "serving";

}  // namespace kvhaul::cli::step

#endif  // KVHAUL_CLI_BENCH_STEPS_H_
