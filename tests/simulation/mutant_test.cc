// Linked with a protocol that lacks one safeguard.

#include <iostream>
#include <string>

#include "absl/flags/flag.h"
#include "absl/strings/match.h"
#include "gtest/gtest.h"
#include "tests/simulation/schedules.h"

ABSL_FLAG(std::string, violation, "", "Words of the violation that the safeguard prevents.");
ABSL_FLAG(bool, forgery, false, "The safeguard is against a peer that lies.");

namespace kvhaul::simulation {
namespace {

// One particular lie at one particular moment may take more than the fuzzer's short run.
constexpr int kForgerySchedules = 30'000;

TEST(Mutant, TurnsTheSimulationRed) {
  const std::string expected = absl::GetFlag(FLAGS_violation);
  ASSERT_NE(expected, "");
  const bool forgery = absl::GetFlag(FLAGS_forgery);
  for (int seed = 0; seed < (forgery ? kForgerySchedules : kUsualSchedules); ++seed) {
    World world(seed);
    forgery ? PlayForgery(world) : PlayFaults(world);
    if (!absl::StrContains(world.violation(), expected)) continue;
    std::cout << "seed " << seed << ": " << world.violation() << '\n';
    return;
  }
  FAIL() << "no schedule found a violation with \"" << expected << '"';
}

}  // namespace
}  // namespace kvhaul::simulation
