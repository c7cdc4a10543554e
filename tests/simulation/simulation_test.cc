#include <sstream>

#include "gtest/gtest.h"
#include "tests/simulation/campaign.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/schedules.h"

namespace kvhaul::simulation {
namespace {

std::vector<std::string_view> Goals() {
  std::vector<std::string_view> goals = FaultNames();
  goals.insert(goals.end(), {kDamagedChunk, kDamagedRead, kLostData, kFailedCopy, kFailedMapping});
  goals.insert(goals.end(), {"calm schedule", "absent rank", "short deadline", "reject", "release",
                             "retry", "key reused after a restart"});
  goals.insert(goals.end(), {"fence", "streamed send", "late attachment", "parked send",
                             "send RESOURCE_EXHAUSTED"});
  goals.insert(goals.end(),
               {"mapped path", "direct path", "staged path", "audit", "fallback", "shared chunk"});
  goals.insert(goals.end(),
               {"layer-first", "page-first", "page-first-direct", "page-head", "vllm-nhd",
                "vllm-hnd", "flashinfer-nhd", "flashinfer-hnd", "cross-layer", "trtllm"});
  goals.insert(goals.end(),
               {"send OK", "send CANCELLED", "send DEADLINE_EXCEEDED", "send DATA_LOSS",
                "receive OK", "receive CANCELLED", "receive DEADLINE_EXCEEDED", "receive DATA_LOSS",
                "receive ABORTED", "receive UNAVAILABLE", "receive ALREADY_EXISTS"});
  return goals;
}

TEST(Simulation, NeverTheWrongBytesAndNeverAHang) {
  RunCampaign(PlayFaults, kUsualSchedules, Goals());
}

TEST(Simulation, ASeedAlwaysTellsTheSameStory) {
  const auto story_of = [](auto play, uint64_t seed) {
    std::ostringstream story;
    World world(seed, &story);
    play(world);
    return story.str();
  };
  for (const auto play : {PlayFaults, PlayForgery}) {
    for (uint64_t seed = 0; seed < 20; ++seed) {
      const std::string story = story_of(play, seed);
      EXPECT_NE(story_of(play, seed + 1), story);
      EXPECT_EQ(story_of(play, seed), story);
    }
  }
}

}  // namespace
}  // namespace kvhaul::simulation
