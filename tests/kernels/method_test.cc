// Every method gives the right bytes and sum, so only these tests notice the choice of a slow one.

#include <gtest/gtest.h>

#include <utility>

#include "kernels/lines_cpu.h"
#include "kernels/method_cpu.h"
#include "tests/kernels/scenario.h"

namespace kvhaul::testing {
namespace {

using kernels::Loops;
using kernels::Stores;
using kernels::Summing;

class CpuMethod : public ::testing::Test {
 protected:
  static constexpr Arrangement kTokensFirst = {.page_rows = 1};
  static constexpr Arrangement kHeadsFirst = {.page_rows = 16, .heads_first = true};

  void SetUp() override {
    if (!kernels::CanMoveLines()) GTEST_SKIP() << "this CPU copies every run with memcpy";
  }

  static auto Gather(int heads, int bytes, const Arrangement& pool) {
    return Choose(Scenario().Add(BoxOf(heads, bytes), pool, {}), Stores::kCached);
  }

  static auto Scatter(int heads, int bytes, const Arrangement& pool, Arrangement slot = {}) {
    return Choose(Scenario().Add(BoxOf(heads, bytes), slot, pool), Stores::kStreaming);
  }

 private:
  static kernels::Box BoxOf(int heads, int bytes) {
    return {.planes = 2, .rows = 64, .dims = {heads, 1, 1}, .run_bytes = bytes};
  }

  static std::pair<Loops, Summing> Choose(const Scenario& scenario, Stores stores) {
    const kernels::Box box = scenario.boxes()[0].Coalesced();
    const auto [loops, summing] =
        kernels::ChooseMethod(box, stores, {stores == Stores::kStreaming});
    EXPECT_EQ(loops, kernels::ChooseLoops(box, stores));
    return {loops, summing};
  }
};

TEST_F(CpuMethod, SumsWholeRowsInOrder) {
  EXPECT_EQ(Gather(8, 128, kTokensFirst), std::pair(Loops::kRuns, Summing::kInOrder));
  EXPECT_EQ(Scatter(8, 128, kTokensFirst), std::pair(Loops::kRuns, Summing::kByLines));
  EXPECT_EQ(Scatter(1, 656, kTokensFirst), std::pair(Loops::kRuns, Summing::kInOrder));
}

TEST_F(CpuMethod, SumsTinyRunsInAPassOfTheirOwn) {
  EXPECT_EQ(Scatter(1, 16, kTokensFirst), std::pair(Loops::kRuns, Summing::kAfter));
  EXPECT_EQ(Gather(8, 2, kHeadsFirst), std::pair(Loops::kRuns, Summing::kAfter));
  EXPECT_EQ(Scatter(8, 2, kHeadsFirst), std::pair(Loops::kRuns, Summing::kAhead));
}

TEST_F(CpuMethod, ScattersShortHeadsByStrips) {
  for (const int bytes : {32, 96, 256})
    EXPECT_EQ(Scatter(8, bytes, kHeadsFirst), std::pair(Loops::kStreamed, Summing::kByHalves));
  EXPECT_EQ(Scatter(8, 80, kHeadsFirst), std::pair(Loops::kCached, Summing::kAlongside));
  EXPECT_EQ(Scatter(8, 64, kHeadsFirst, {.misalignment = 4}),
            std::pair(Loops::kStreamed, Summing::kAlongside));
  EXPECT_EQ(Scatter(8, 512, kHeadsFirst), std::pair(Loops::kRuns, Summing::kAnywhere));
}

TEST_F(CpuMethod, GathersShortHeadsByStrips) {
  EXPECT_EQ(Gather(8, 128, kHeadsFirst), std::pair(Loops::kCached, Summing::kBehind));
  EXPECT_EQ(Gather(8, 128, {.page_rows = 16, .heads_first = true, .row_padding = 4096}),
            std::pair(Loops::kCachedFromAfar, Summing::kBehind));
  EXPECT_EQ(Gather(2, 64, kHeadsFirst), std::pair(Loops::kRuns, Summing::kInOrder));
  EXPECT_EQ(Gather(8, 256, kHeadsFirst), std::pair(Loops::kRuns, Summing::kInOrder));
}

}  // namespace
}  // namespace kvhaul::testing
