#include "kernels/checksum.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/copy_cuda.h"
#include "tests/kernels/scenario.h"

namespace kvhaul::testing {
namespace {

using kernels::Box;
using kernels::Checksum;
using kernels::Vectors;

uint64_t SumOf(const Bytes& bytes, int offset = 0) {
  Checksum sum;
  for (size_t i = 0; i < bytes.size(); ++i) sum.Add(offset + i, bytes[i]);
  return sum.value();
}

// The formula of checksum.h, worked out apart from its code, since peers of other builds share it.
TEST(Checksum, HasTheValuesOfTheProtocol) {
  Bytes bytes(1000);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i * 7;
  EXPECT_EQ(SumOf(bytes), 0x81a3c8a030e44238U);
}

TEST(Checksum, NoticesEveryFlipOfOneOrTwoBits) {
  const Bytes clean = GuardBytes(64, 1);
  const size_t bits = 8 * clean.size();
  for (size_t first = 0; first < bits; ++first) {
    for (size_t second = first; second < bits; ++second) {
      Bytes damaged = clean;
      damaged[first / 8] ^= 1 << first % 8;
      if (second != first) damaged[second / 8] ^= 1 << second % 8;
      ASSERT_NE(SumOf(damaged), SumOf(clean)) << first << " and " << second;
    }
  }
}

TEST(Checksum, NoticesSwappedRows) {
  const Bytes clean = GuardBytes(1 << 16, 2);
  for (const int row : {1, 8, 64, 256, 1 << 15}) {
    Bytes swapped = clean;
    std::swap_ranges(swapped.begin(), swapped.begin() + row, swapped.end() - row);
    EXPECT_NE(SumOf(swapped), SumOf(clean)) << row;
  }
}

TEST(Checksum, OffersAvx512WhereTheCpuHasIt) {
  if (!__builtin_cpu_supports("avx512vbmi2"))
    GTEST_SKIP() << "without AVX-512, CopyAndSum tests only AVX2";
  EXPECT_EQ(kernels::WidestVectors(), Vectors::kAvx512);
}

class CopyAndSum : public CopierTest {
 protected:
  static uint64_t Run(std::span<const Box> boxes, kernels::Packed packed, Vectors vectors) {
    if (!GetParam().on_gpu())
      return kernels::CopyAndSumOnCpu(boxes, GetParam().stores, packed, vectors);
    Arena pinned(Memory::kPinned, sizeof(kernels::BlockSums));
    pinned.Write(0, GuardBytes(pinned.size(), 3));
    auto& sums = *reinterpret_cast<kernels::BlockSums*>(pinned.address());
    EXPECT_EQ(kernels::CopyAndSumOnGpu(boxes, packed, sums, nullptr), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
    return sums.total();
  }

  static void Check(const Scenario& scenario, int lead = 0) {
    Check(scenario, lead, Vectors::kAvx2);
    if (!GetParam().on_gpu() && kernels::WidestVectors() == Vectors::kAvx512)
      Check(scenario, lead, Vectors::kAvx512);
  }

  // Either arena may stand for the slot: the sum needs only each byte's offset in it. The slot
  // starts `lead` bytes earlier.
  static void Check(const Scenario& scenario, int lead, Vectors vectors) {
    SCOPED_TRACE(vectors == Vectors::kAvx512 ? "with AVX-512" : "without AVX-512");
    for (const bool is_source : {false, true}) {
      const auto side = is_source ? &Box::src : &Box::dst;
      uint64_t sum = 0;
      EXPECT_TRUE(scenario.Check(GetParam().source, GetParam().destination, [&](auto boxes) {
        const uintptr_t arena = (boxes[0].*side).base - (scenario.boxes()[0].*side).base;
        sum = Run(boxes, {is_source, arena - lead}, vectors);
      }));
      EXPECT_EQ(sum, SumOf(scenario.CopiedBytes(is_source), lead));
    }
  }
};

TEST_P(CopyAndSum, OddRowsAtUnalignedBases) {
  for (const int bytes : {1, 6, 92, 132, 576, 656}) Check(OddRows(bytes));
}

TEST_P(CopyAndSum, RunsAroundTheLookAhead) {
  for (const int bytes : {4095, 4160, 8191, 8257}) Check(OddRows(bytes));
}

TEST_P(CopyAndSum, RunsAroundAFullBatch) {
  for (const int rows : {255, 256, 257, 512}) {
    const Box box = {.rows = rows, .run_bytes = 328};
    Check(Scenario().Add(box, {.page_rows = 1, .row_padding = 8}, {}));
  }
}

// As in a slot. Runs under a line are summed in a pass of their own, and longer ones end before and
// after the sum's lag. Behind a table each run is summed as it is copied, which there takes each
// size of partial line.
TEST_P(CopyAndSum, RunsThatFollowOneAnotherOnOneSide) {
  const Arrangement pool = {.page_rows = 1};
  for (const int bytes :
       {3, 7, 15, 31, 63, 64, 65, 127, 128, 132, 511, 512, 656, 1024, 1027, 5000}) {
    Scenario scenario;
    for (const int rows : {1, 2, 17, 260}) {
      for (const int misalignment : {0, 1, 8, 63}) {
        const Box box = {.rows = rows, .run_bytes = bytes};
        const Arrangement slot = {.misalignment = misalignment};
        scenario.Add(box, pool, slot).Add(box, slot, pool);
        if (bytes >= 128) continue;
        const Arrangement tabled = {
            .page_rows = 1, .shuffled = false, .misalignment = misalignment};
        scenario.Add(box, pool, tabled).Add(box, tabled, pool);
      }
    }
    Check(scenario);
  }
}

// The rows of a page are one run, and the partial pages at the ends are runs shorter than a line.
TEST_P(CopyAndSum, ShortRunsInOrderAmongTinyOnes) {
  for (const int bytes : {5, 24, 63}) {
    const Box box = {.planes = 3, .rows = 2 + 7 * 50, .run_bytes = bytes};
    const Arrangement pool = {.page_rows = bytes == 5 ? 14 : 7, .first_row = 6};
    const Arrangement slot = {.misalignment = 1};
    Check(
        Scenario().Add(box, pool, {}).Add(box, {}, pool).Add(box, pool, slot).Add(box, slot, pool));
  }
}

// A gather copies such runs in four parts, of which the first may be empty or shorter than the lag.
TEST_P(CopyAndSum, RunsAroundTheFarLookAhead) {
  const Arrangement pool = {.page_rows = 1, .row_padding = 64};  // So that no two rows merge.
  for (const int bytes : {8128, 8192, 8200, 8256, 8704, 20000}) {
    const Box box = {.rows = 3, .run_bytes = bytes};
    Scenario scenario;
    for (const int misalignment : {0, 1, 8}) {
      for (const int padding : {0, 64}) {
        const Arrangement slot = {.row_padding = padding, .misalignment = misalignment};
        scenario.Add(box, pool, slot).Add(box, slot, pool);
      }
    }
    Check(scenario);
  }
}

// The walk goes through the slot in order, unless the pool keeps a page's planes together. Rows of
// 4 bytes are elements, and are batched only where two of them merge.
TEST_P(CopyAndSum, ShortRowsInSeveralPlanes) {
  for (const int bytes : {4, 5, 64, 96}) {
    const Box box = {.planes = 3, .rows = 300, .run_bytes = bytes};
    Scenario scenario;
    for (const Arrangement& pool : {Arrangement{.page_rows = 1},
                                    {.page_rows = 1, .planes_in_pages = true},
                                    {.page_rows = 2, .first_row = 1}}) {
      scenario.Add(box, pool, {}).Add(box, {}, pool);
    }
    Check(scenario);
  }
}

// Such short runs are summed from the slot if it is dense, though a scatter jumps about in it.
TEST_P(CopyAndSum, TranspositionsToAndFromASlot) {
  for (const int bytes : {1, 2, 4, 16}) {
    const Box box = {.planes = 3, .rows = 21, .dims = {2, 5, 7}, .run_bytes = bytes};
    Scenario scenario;
    for (const bool planes_in_pages : {false, true}) {
      const Arrangement pool = {
          .page_rows = 4, .planes_in_pages = planes_in_pages, .transposed = true};
      for (const Arrangement& slot : {Arrangement{},
                                      {.first_row = 3, .misalignment = 1},
                                      {.plane_table = true},
                                      {.row_padding = 8},
                                      {.plane_padding = 8}}) {
        scenario.Add(box, pool, slot).Add(box, slot, pool);
      }
    }
    Check(scenario);
  }
}

// A scatter takes about 256 KiB at a time: here several planes, several pages, or one long page.
TEST_P(CopyAndSum, TranspositionsOfManyBytes) {
  for (const auto& [planes, rows, page_rows] :
       {std::array{11, 250, 4}, {2, 2700, 12}, {2, 2700, 1300}}) {
    const Box box = {.planes = planes, .rows = rows, .dims = {3, 5, 7}, .run_bytes = 2};
    const Arrangement pool = {
        .page_rows = page_rows, .first_row = 3, .plane_table = planes == 2, .transposed = true};
    const Arrangement slot = {.first_row = 1, .misalignment = 2};
    Check(Scenario().Add(box, pool, {}).Add(box, {}, pool).Add(box, slot, pool));
  }
}

// Heads that go by strips, with and without partial lines, and ones too short or too long for that.
TEST_P(CopyAndSum, PoolsWithHeadsFirst) {
  for (const int bytes : {31, 32, 33, 48, 64, 96, 128, 255, 256, 264, 656}) Check(HeadsOf(bytes));
  for (const int bytes : {32, 33, 128}) Check(HeadsOf(bytes, /*heads=*/19));
}

// A gather's strips are then a page's rows, and it jumps in the slot after each. A page with one
// row left has strips of planes instead, which have gaps in the slot.
TEST_P(CopyAndSum, RowsFarApartInPagesOfSeveralPlanes) {
  for (const int bytes : {32, 33, 100, 128}) {
    const Arrangement pool = {
        .page_rows = 16, .first_row = 15, .planes_in_pages = true, .row_padding = 1024};
    Scenario scenario;
    for (const int rows : {17, 18, 1500}) {
      const Box box = {.planes = 3, .rows = rows, .run_bytes = bytes};
      scenario.Add(box, pool, {}).Add(box, pool, {.misalignment = 5}).Add(box, {}, pool);
    }
    Check(scenario);
  }
}

TEST_P(CopyAndSum, SlotsThatStartWithinAWord) {
  if (GetParam().on_gpu()) GTEST_SKIP() << "a GPU's slots are aligned";
  Check(HeadsOf(64).Add({.rows = 300, .run_bytes = 128}, {}, {.page_rows = 1}), /*lead=*/4);
}

TEST_P(CopyAndSum, RunsOfUnequalLengths) {
  Check(Scenario().Add({.rows = 2000, .run_bytes = 328}, {.page_rows = 16}, {.page_rows = 7}));
}

// The partial pages at the ends are short runs, in one batch with the long ones between them.
TEST_P(CopyAndSum, LongRunsAmongShortOnes) {
  for (const auto& [bytes, page_rows] : {std::pair{576, 16}, {656, 16}, {40, 64}}) {
    const Arrangement pool = {.page_rows = page_rows, .first_row = page_rows - 1};
    const Box box = {.planes = 5, .rows = page_rows + 2, .run_bytes = bytes};
    Check(Scenario().Add(box, pool, {}).Add(box, {}, pool));
  }
}

TEST_P(CopyAndSum, SeveralLaunches) { Check(LongTables(20000)); }

TEST_P(CopyAndSum, ManyRandomBoxes) { Check(RandomBoxes(500, 5)); }

TEST_P(CopyAndSum, MoreTilesThanWarps) {
  const int rows = 8 * kernels::BlockSums{}.of_block.size();  // One for each warp, of half a tile.
  Check(Scenario().Add({.planes = 3, .rows = rows, .run_bytes = 2048}, {.page_rows = 16}, {}));
}

INSTANTIATE_TEST_SUITE_P(, CopyAndSum, ::testing::ValuesIn(AllCopiers()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kvhaul::testing
