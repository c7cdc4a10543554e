#ifndef KVHAUL_CLI_BENCH_SCHEDULE_H_
#define KVHAUL_CLI_BENCH_SCHEDULE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cli/deployment.h"
#include "kvhaul/layout.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// Why a round is run. Only kMeasured counts as requests of the run.
enum class Purpose : uint8_t {
  kWarmUp,
  kBaseline,  // The plain transfer, with which --prefill-time and --alongside compare.
  kMeasured,
};

// Requests that are in the pools at the same time.
struct Round {
  std::string Name() const;  // Unique within a run.
  std::string KeyOf(int64_t request) const {
    return "round-" + Name() + "/" + std::to_string(request);
  }

  int64_t first_request = 0;  // Requests are numbered from 1, and the warm-up is 0.
  std::vector<int64_t> lengths;
  Purpose purpose = Purpose::kMeasured;
};

// The rounds of a run, and pools that hold the largest. Both sides work it out alike.
struct Schedule {
  static Result<Schedule> For(const Deployment& deployment, std::span<const int64_t> lengths);

  const std::vector<Layout>& layouts(Role role) const {
    return role == Role::kPrefill ? prefill_layouts : decode_layouts;
  }

  Round warm_up;
  std::vector<Round> rounds;
  std::vector<Layout> prefill_layouts;
  std::vector<Layout> decode_layouts;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_SCHEDULE_H_
