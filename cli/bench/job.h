#ifndef KVHAUL_CLI_BENCH_JOB_H_
#define KVHAUL_CLI_BENCH_JOB_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/bench/address.h"
#include "cli/bench/schedule.h"
#include "cli/deployment.h"
#include "kvhaul/transfer.h"

namespace kvhaul::cli {

// What `bench` makes of its flags.
struct Job {
  // How long the coordinators wait for each other. In one process, they are sure to meet.
  std::chrono::milliseconds greeting_limit() const {
    return alone ? timeout : std::chrono::minutes(1);
  }

  // Whether prefill ranks stand in for a model during the timed part.
  bool has_model() const { return prefill_time.count() > 0 || alongside; }

  // The times that a round is run. A baseline must not pay for the first touch of the pools.
  std::vector<Round> RunsOf(const Round& round) const {
    std::vector<Round> runs;
    if (has_model() && round.first_request == 1) {
      runs.push_back({round.first_request, round.lengths, Purpose::kWarmUp});
    }
    if (has_model()) runs.push_back({round.first_request, round.lengths, Purpose::kBaseline});
    runs.push_back(round);
    return runs;
  }

  Deployment deployment;  // With the memory of both sides set.
  Schedule schedule;
  int64_t requests = 0;
  int64_t round_bytes = 0;  // The payload of the first round, counted once.
  Path path = Path::kAuto;
  Checksums checksums = Checksums::kStaged;
  std::string token;
  int concurrency = 0;
  std::chrono::milliseconds timeout{};
  std::chrono::milliseconds idle{};          // 0 for none.
  std::chrono::milliseconds prefill_time{};  // 0 for none.
  bool alongside = false;
  std::map<std::string, std::string> shared_flags;  // What the two sides must agree on.

  Address listen;         // Of this process's coordinator. Ranks take free ports on its host.
  bool loopback = true;   // Both sides are on this machine.
  bool alone = false;     // The other side is another command.
  bool progress = false;  // Draw a progress bar.
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_JOB_H_
