#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/simulation/campaign.h"
#include "tests/simulation/heap.h"
#include "tests/simulation/message_kinds.h"
#include "tests/simulation/schedules.h"

namespace kvhaul::simulation {
namespace {

// For a whole schedule, pools and all.
constexpr int64_t kMostHeapBytes = 32 << 20;

void PlayWithinMemory(World& world) {
  const int64_t used = MeasureHeap([&] { PlayForgery(world); }).at_peak;
  if (used == 0) world.Violate("the heap is not being measured");
  if (used > kMostHeapBytes) world.Violate("a liar has cost ", used, " bytes of memory");
}

TEST(Fuzz, ALiarWithTheTokenHarmsOnlyRequests) {
  std::vector<std::string> forged;
  forged.reserve(kMessageKinds.size());
  for (const std::string_view kind : kMessageKinds) forged.push_back(absl::StrCat("forged ", kind));
  std::vector<std::string_view> goals(forged.begin(), forged.end());
  goals.insert(goals.end(),
               {"dropped message", "delayed message", "repeated message", "replayed message",
                "mutated bytes", "mutated twin", "mutated field", "damaged envelope", "mapped path",
                "direct path", "staged path", "send INTERNAL", "receive INTERNAL"});
  RunCampaign(PlayWithinMemory, /*usual=*/3'000, goals);
}

}  // namespace
}  // namespace kvhaul::simulation
