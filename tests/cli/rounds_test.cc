// How a bench splits its requests into rounds, places them, and adds up what ranks report.

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "cli/bench/forward_pass.h"
#include "cli/bench/placement.h"
#include "cli/bench/schedule.h"
#include "cli/bench/tally.h"
#include "cli/copy/cases.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvhaul::cli {
namespace {

using testing::ElementsAre;
using testing::Ge;

// 32 KiB a token, so that 32768 tokens are 1 GiB.
Model EightHeads() {
  return {.layers = 1,
          .attention = {{.layers = {0}, .heads = 8, .key_size = 1024, .value_size = 1024}}};
}

TEST(ScheduleTest, ARoundIsAGibibyteOfWholePagesOrOneRequest) {
  const std::vector<int64_t> lengths = {16384, 16384, 16383, 16385, 100000, 1};
  const Schedule schedule = *Schedule::For({.model = EightHeads()}, lengths);
  std::vector<int64_t> firsts(schedule.rounds.size());
  std::ranges::transform(schedule.rounds, firsts.begin(), &Round::first_request);
  EXPECT_THAT(firsts, ElementsAre(1, 3, 4, 5, 6));
  EXPECT_EQ(schedule.decode_layouts[0].groups[0].pages, 100000 / 16 + 4);
}

TEST(ScheduleTest, ReplicasOnTheLargerSideCount) {
  const std::vector<int64_t> lengths(4, 8192);
  EXPECT_EQ(Schedule::For({.model = EightHeads(), .decode = {.tp = 8}}, lengths)->rounds.size(), 1);
  EXPECT_EQ(Schedule::For({.model = EightHeads(), .decode = {.tp = 16}}, lengths)->rounds.size(),
            2);
}

TEST(PlacementTest, ShufflesDistinctPagesByTheSeed) {
  const Layout layout = {.groups = {{.name = "full", .pages = 50, .page_size = 4}}};
  const std::vector<int64_t> lengths = {81, 80};
  const std::vector<Selection> placed = Place(layout, lengths, 1);
  const std::vector<int32_t>& first = placed[0].group_pages.at("full");
  std::set<int32_t> pages(first.begin(), first.end());
  for (int32_t page : placed[1].group_pages.at("full")) pages.insert(page);
  EXPECT_EQ(pages.size(), 21 + 20);
  EXPECT_FALSE(std::ranges::is_sorted(first));
  EXPECT_EQ(Place(layout, lengths, 1)[0].group_pages, placed[0].group_pages);
  EXPECT_NE(Place(layout, lengths, 2)[0].group_pages, placed[0].group_pages);
}

TEST(PlacementTest, OnlyLiveTokensOfThisRankGetPages) {
  // Of 40 tokens the rank holds 20. Its last 5, from local position 15, are in the window.
  const Group group = {
      .name = "window", .pages = 9, .page_size = 4, .window = 10, .shard = {.ranks = 2, .rank = 1}};
  EXPECT_THAT(Place({.groups = {group}}, {{40}}, 1)[0].group_pages.at("window"),
              ElementsAre(-1, -1, -1, Ge(0), Ge(0)));
  EXPECT_EQ(PagesNeeded(group, 1), 0);
}

constexpr int64_t kMs = 1'000'000;

TEST(TallyTest, TimesRunFromTheFirstStartToTheLastEnd) {
  Tally tally;
  tally.AddRound({{{{{10 * kMs, 12 * kMs, 1000}, {12 * kMs, 20 * kMs, 3000}},
                    {{Path::kDirect, "rdma", "", 3000}, {Path::kStaged, "rdma", "", 1000}}},
                   {{{11 * kMs, 13 * kMs, 1000}, {13 * kMs, 15 * kMs, 3000}},
                    {{Path::kDirect, "rdma", "", 500}, {Path::kStaged, "rdma", "", 3500}}}}});
  EXPECT_EQ(tally.bytes(), 8000);
  EXPECT_DOUBLE_EQ(tally.gb_per_s(), 8000 / 0.010 / 1e9);
  EXPECT_DOUBLE_EQ(tally.LatencyMs(50), 3);
  EXPECT_DOUBLE_EQ(tally.LatencyMs(99), 8);
  EXPECT_EQ(tally.main_carrier().path, Path::kStaged);
}

TEST(TallyTest, ExposedTimeRunsFromTheSlowestPrefillRankToTheSlowestDecodeRank) {
  const std::vector<PrefillOutcome> prefill = {
      {.send_call_ns = {1000, 9000}, .passes = {{10 * kMs, 20 * kMs}}, .model_alone_seconds = 1},
      {.send_call_ns = {2000}, .passes = {{11 * kMs, 22 * kMs}}, .model_alone_seconds = 2}};
  const std::vector<RankOutcome> decode = {{.receipts = {{0, 25 * kMs, 1}}},
                                           {.receipts = {{0, 23 * kMs, 1}}}};
  Tally tally;
  tally.AddBaseline(decode);
  EXPECT_EQ(tally.requests(), 0);
  EXPECT_DOUBLE_EQ(tally.baseline_ms(), 25);
  tally.AddRound(decode, Combine(prefill));
  EXPECT_DOUBLE_EQ(tally.exposed_ms(), 3);
  EXPECT_DOUBLE_EQ(tally.LatencyMs(50), 15);
  EXPECT_DOUBLE_EQ(tally.send_call_us(), 2);
  EXPECT_DOUBLE_EQ(tally.model_alone_ms(), 1500);
}

TEST(CopyCasesTest, EveryCaseHasItsOwnNameAndTheRowsThatItReports) {
  std::set<std::string> names;
  for (const CopyCase& copy : CopyCases(/*with_gpu=*/true)) {
    SCOPED_TRACE(copy.name);
    EXPECT_TRUE(names.insert(copy.name).second);
    for (const CopyCase::End& end : {copy.from, copy.to}) {
      const Result<Layout> layout = Layout::ForModel(
          copy.model, {.page_size = copy.page_size, .format = std::string(end.format)});
      ASSERT_TRUE(layout.ok()) << layout.status().message();
      EXPECT_EQ(layout->RequestBytes(1),
                copy.row_bytes * copy.model.layers * std::ssize(layout->groups[0].fields));
    }
  }
  EXPECT_EQ(names.size(), 156);
}

TEST(TallyTest, OneRankFailsARequestAndALostPeerFailsTheRest) {
  const RankOutcome good = {.receipts = {{0, 1, 100}, {0, 1, 100}}};
  const RankOutcome late = {.receipts = {{0, 1, 100}, {0, 1, 0, Code::kDeadlineExceeded, "late"}}};
  Tally tally;
  tally.AddRound(std::vector{good, late});
  EXPECT_EQ(tally.failed(), 1);
  EXPECT_EQ(tally.bytes(), 200);
  EXPECT_EQ(tally.error(), "late");
  tally.Abandon(10, "lost");
  EXPECT_EQ(tally.requests(), 10);
  EXPECT_EQ(tally.failed(), 9);
}

TEST(TallyTest, ExposedTimeFollowsTheLastLayerAndIsNeverNegative) {
  for (const auto& [pass_end_ms, exposed_ms] : {std::pair(17, 3), std::pair(21, 0)}) {
    Tally tally;
    tally.AddRound(std::vector<RankOutcome>{{.receipts = {{0, 20 * kMs, 1000}}}},
                   {.passes = {{kMs, pass_end_ms * kMs}}});
    EXPECT_DOUBLE_EQ(tally.exposed_ms(), exposed_ms);
  }
}

TEST(ForwardPassTest, AStageIsDoneAfterItsOwnLayers) {
  Model model = EightHeads();
  model.layers = 6;
  model.attention[0].layers = {0, 2, 4};
  EXPECT_EQ(LayersOfPass(*Layout::ForModel(model, {.pp = 2, .rank = 0})), 3);
  EXPECT_EQ(LayersOfPass(*Layout::ForModel(model, {.pp = 2, .rank = 1})), 6);
}

}  // namespace
}  // namespace kvhaul::cli
