#include "cli/bench/check.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace kvhaul::cli {
namespace {

constexpr int kLayers = 2;
constexpr int kPages = 4;
constexpr int kPageSize = 4;
constexpr int kHeads = 4;
constexpr int kHeadBytes = 12;  // No multiple of the 8 bytes that one hash gives.
constexpr int kRowBytes = kHeads * kHeadBytes;
constexpr int kPageBytes = kPageSize * kRowBytes + 16;  // Padded.
constexpr int kTokens = 6;

// [page, token, head, channel], or with head and token exchanged.
Layout KeyLayout(int first_head = 0, int heads = kHeads, bool heads_first = false) {
  Field key = {
      .name = "key",
      .dtype = DType::kBf16,
      .page_stride = kPageBytes,
      .slot_stride = heads_first ? kHeadBytes : kRowBytes,
      .axes = {{"head", kHeads, first_head, heads, kHeadBytes * (heads_first ? kPageSize : 1)},
               {.name = "channel", .total = kHeadBytes / 2, .stride = 2}}};
  for (int layer = 0; layer < kLayers; ++layer) key.planes.push_back({layer, layer});
  return {.layers = kLayers,
          .groups = {{.name = "full", .pages = kPages, .page_size = kPageSize, .fields = {key}}}};
}

Selection OnPages(std::vector<int32_t> pages) {
  return {.tokens = kTokens, .group_pages = {{"full", std::move(pages)}}};
}

struct TestPool {
  explicit TestPool(Layout layout = KeyLayout(), unsigned threads = 1)
      : checker(std::move(layout), {.kv = {bytes[0], bytes[1]}, .state = {bytes[2]}},
                Checker::Background::kDestination, threads) {}

  // For the default layout.
  std::span<uint8_t> Head(int layer, int page, int row, int head) {
    return std::span(bytes[layer])
        .subspan(page * kPageBytes + row * kRowBytes + head * kHeadBytes, kHeadBytes);
  }

  std::vector<std::vector<uint8_t>> bytes{3, std::vector<uint8_t>(kPages * kPageBytes)};
  Checker checker;
};

class CheckTest : public testing::Test {
 protected:
  CheckTest() { pool_.checker.Fill(7, selection_); }
  int64_t Wrong() { return pool_.checker.VerifyAndErase(7, selection_); }

  Selection selection_ = OnPages({2, 0});
  TestPool pool_;
};

TEST_F(CheckTest, ThreadsThatShareUnevenlyMissNoByte) {
  TestPool shared(KeyLayout(), /*threads=*/5);
  shared.checker.Fill(7, selection_);
  EXPECT_EQ(shared.bytes, pool_.bytes);
  for (std::vector<uint8_t>& buffer : shared.bytes) std::ranges::fill(buffer, 0);
  constexpr int kRequestBytes = kLayers * kTokens * kRowBytes;
  EXPECT_EQ(shared.checker.VerifyAndErase(7, selection_), kRequestBytes);
  EXPECT_EQ(shared.checker.SweepStrays(), 3 * kPages * kPageBytes - kRequestBytes);
}

TEST_F(CheckTest, PassesWhatItWroteAndLeavesBackground) {
  EXPECT_EQ(Wrong(), 0);
  EXPECT_EQ(pool_.bytes, TestPool().bytes);
  EXPECT_EQ(pool_.checker.SweepStrays(), 0);
}

TEST_F(CheckTest, CountsEveryByteThatNeverArrived) {
  EXPECT_EQ(TestPool().checker.VerifyAndErase(7, selection_), kLayers * kTokens * kRowBytes);
}

TEST_F(CheckTest, CatchesOneChangedByteWhereverItLies) {
  const auto background = TestPool().bytes;
  int in_rows = 0;
  for (size_t buffer = 0; buffer < background.size(); ++buffer) {
    for (size_t at = 0; at < background[buffer].size(); ++at) {
      pool_.checker.Fill(7, selection_);
      const bool selected = pool_.bytes[buffer][at] != background[buffer][at];
      in_rows += selected;
      pool_.bytes[buffer][at] ^= 1 << at % 8;
      ASSERT_EQ(Wrong(), selected ? 1 : 0) << buffer << " " << at;
      ASSERT_EQ(pool_.checker.SweepStrays(), selected ? 0 : 1) << buffer << " " << at;
    }
  }
  EXPECT_EQ(in_rows, kLayers * kTokens * kRowBytes);
}

TEST_F(CheckTest, CatchesARowWrittenPastTheLastToken) {
  std::ranges::copy(pool_.Head(0, 0, 1, 0), pool_.Head(0, 0, 2, 0).begin());
  EXPECT_EQ(Wrong(), 0);
  EXPECT_EQ(pool_.checker.SweepStrays(), kHeadBytes);
}

TEST_F(CheckTest, CatchesSwappedHeads) {
  std::ranges::swap_ranges(pool_.Head(0, 2, 0, 0), pool_.Head(0, 2, 0, 2));
  EXPECT_GT(Wrong(), kHeadBytes);
}

TEST_F(CheckTest, CatchesSwappedTokens) {
  std::ranges::swap_ranges(pool_.Head(0, 2, 1, 0), pool_.Head(0, 0, 1, 0));
  EXPECT_GT(Wrong(), kHeadBytes);
}

TEST_F(CheckTest, CatchesSwappedLayers) {
  std::ranges::swap_ranges(pool_.Head(0, 2, 0, 0), pool_.Head(1, 2, 0, 0));
  EXPECT_GT(Wrong(), kHeadBytes);
}

TEST_F(CheckTest, CatchesSwappedRequests) {
  pool_.checker.Fill(8, OnPages({1, 3}));
  std::ranges::swap_ranges(pool_.Head(0, 2, 0, 0), pool_.Head(0, 1, 0, 0));
  EXPECT_GT(Wrong(), kHeadBytes / 2);
  EXPECT_GT(pool_.checker.VerifyAndErase(8, OnPages({1, 3})), kHeadBytes / 2);
}

TEST_F(CheckTest, CatchesAnotherField) {
  Layout values = KeyLayout();
  values.groups[0].fields[0].name = "value";
  TestPool other(values);
  other.checker.Fill(7, selection_);
  std::ranges::copy(other.Head(0, 2, 0, 0), pool_.Head(0, 2, 0, 0).begin());
  EXPECT_GT(Wrong(), kHeadBytes / 2);
}

TEST_F(CheckTest, ExpectsTheSameBytesInAnyShardAndFormat) {
  Layout layout = KeyLayout(/*first_head=*/1, /*heads=*/2, /*heads_first=*/true);
  layout.groups[0].shard = {.ranks = 2, .rank = 1, .interleave = 2};  // Holds tokens 2 and 3.
  TestPool shard(layout);
  for (int layer = 0; layer < kLayers; ++layer) {
    for (int row : {0, 1}) {
      for (int head : {0, 1}) {
        std::ranges::copy(
            pool_.Head(layer, 2, 2 + row, 1 + head),
            &shard.bytes[layer][3 * kPageBytes + (head * kPageSize + row) * kHeadBytes]);
      }
    }
  }
  EXPECT_EQ(shard.checker.VerifyAndErase(7, OnPages({3})), 0);
  EXPECT_EQ(shard.checker.SweepStrays(), 0);
}

TEST_F(CheckTest, TreatsRowsBeforeAWindowAsStrays) {
  Layout layout = KeyLayout();
  layout.groups[0].window = 2;
  TestPool windowed(layout);
  for (int layer = 0; layer < kLayers; ++layer) {
    std::ranges::copy(pool_.bytes[layer], windowed.bytes[layer].begin());
  }
  EXPECT_EQ(windowed.checker.VerifyAndErase(7, OnPages({-1, 0})), 0);
  EXPECT_EQ(windowed.checker.SweepStrays(), kLayers * (kTokens - 2) * kRowBytes);
}

TEST(CheckStateTest, FollowsTransposedAxesAndThePosition) {
  const auto conv = [](int64_t channel_stride, int64_t step_stride) {
    const Field field = {.name = "conv",
                         .dtype = DType::kUint8,
                         .page_stride = 15,
                         .axes = {{.name = "channel", .total = 5, .stride = channel_stride},
                                  {.name = "step", .total = 3, .stride = step_stride}},
                         .planes = {{}}};
    return Layout{.groups = {{.name = "state", .state = true, .pages = 2, .fields = {field}}}};
  };
  TestPool source(conv(3, 1));
  TestPool transposed(conv(1, 5));
  source.checker.Fill(1, {.tokens = 9, .state_slot = 0});
  for (int i = 0; i < 15; ++i) transposed.bytes[2][15 + i % 3 * 5 + i / 3] = source.bytes[2][i];
  EXPECT_EQ(transposed.checker.VerifyAndErase(1, {.tokens = 9, .state_slot = 1}), 0);
  EXPECT_GT(source.checker.VerifyAndErase(1, {.tokens = 10, .state_slot = 0}), 10);
}

}  // namespace
}  // namespace kvhaul::cli
