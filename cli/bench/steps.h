// The steps at which the two sides of a bench meet, in their order, with prefill's messages.

#ifndef KVHAUL_CLI_BENCH_STEPS_H_
#define KVHAUL_CLI_BENCH_STEPS_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "cli/bench/schedule.h"

namespace kvhaul::cli::step {

// {"flags": Job::shared_flags, "memory": Memory}. Then decode takes kAgreed, or the step that is
// named after a flag that differs.
inline constexpr char kHello[] = "hello 1";  // The number rises when these steps change.
inline constexpr char kAgreed[] = "agreed";

// {"port": of the prefill leader}
inline constexpr char kStarted[] = "started";

// For the warm-up, then for each round. Only the timed part runs between the two.
inline std::string Filled(const Round& round) {
  return absl::StrCat("filled from ", round.first_request);
}
inline std::string Timed(const Round& round) {
  return absl::StrCat("timed from ", round.first_request);
}
// {"mismatched_bytes": in prefill's pools}
inline std::string Checked(const Round& round) {
  return absl::StrCat("checked from ", round.first_request);
}

// Decode stops its ranks, and takes one of these to say how it will measure the ceiling.
inline constexpr char kByCopy[] = "ceiling by copy";
inline constexpr char kBySockets[] = "ceiling by sockets";
inline constexpr char kByRead[] = "ceiling by read";

// {"port": where prefill, whose ranks have stopped too, serves the measurement}. Then decode
// leaves.
inline constexpr char kServing[] = "serving";

}  // namespace kvhaul::cli::step

#endif  // KVHAUL_CLI_BENCH_STEPS_H_
