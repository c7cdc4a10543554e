// Runs many schedules. `--seed=N` runs one and tells its story; `--schedules=N` runs that many,
// from the seed on.

#ifndef KVHAUL_TESTS_SIMULATION_CAMPAIGN_H_
#define KVHAUL_TESTS_SIMULATION_CAMPAIGN_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "tests/simulation/world.h"

namespace kvhaul::simulation {

// Fails the test at the first violation, saying how to see it again. So does a crash or an endless
// loop. Without flags it runs `usual` schedules, or a tenth of that under AddressSanitizer. A run
// of `usual` or more also fails unless it has counted each of `goals`.
void RunCampaign(absl::FunctionRef<void(World&)> play, int64_t usual,
                 std::span<const std::string_view> goals);

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_CAMPAIGN_H_
