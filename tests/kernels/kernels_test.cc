#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <memory>
#include <random>

#include "kernels/copy_cuda.h"
#include "kernels/pack.h"
#include "kernels/strips.h"
#include "tests/kernels/interpreter.h"
#include "tests/kernels/scenario.h"

namespace kvhaul::testing {
namespace {

using kernels::Box;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::Le;
using ::testing::SizeIs;

constexpr int64_t kGiB = int64_t{1} << 30;

// Rows at the start of a pool and past its 2 GiB and 4 GiB marks, reached by a table, by the stride
// of rows and by that of planes. Only their surroundings are touched.
void CheckFarOffsets(Memory memory, Scenario::CopyFunction copy) {
  constexpr int64_t kRow = 576;
  constexpr int64_t kMargin = 4096;
  constexpr int64_t kStep = 2 * kGiB + 128;
  Arena from(memory, 2 * kStep + 3 * kMargin);
  Arena to(memory, from.size());
  const int32_t table[] = {2, 0, 1};
  const kernels::Side paged = {.base = kMargin, .table = table, .page_stride = kStep};
  const kernels::Side dense = {.base = kMargin, .row_stride = kStep};
  const kernels::Side planar = {.base = kMargin, .plane_stride = kStep};
  for (Box box : {Box{.rows = 3, .run_bytes = kRow, .src = paged, .dst = dense},
                  Box{.rows = 3, .run_bytes = kRow, .src = dense, .dst = paged},
                  Box{.planes = 3, .run_bytes = kRow, .src = planar, .dst = planar}}) {
    std::vector<Bytes> expected(3, GuardBytes(3 * kMargin, 9));
    for (int i = 0; i < 3; ++i) {
      const int source = box.src.table == nullptr ? i : table[i];
      const int destination = box.dst.table == nullptr ? i : table[i];
      const Bytes row = GuardBytes(kRow, i);
      from.Write(source * kStep + kMargin, row);
      to.Write(destination * kStep, expected[destination]);
      std::ranges::copy(row, &expected[destination][kMargin]);
    }
    box.src.base += from.address();
    box.dst.base += to.address();
    copy({&box, 1});
    for (int i = 0; i < 3; ++i)
      EXPECT_TRUE(SameBytes(to.Read(i * kStep, 3 * kMargin), expected[i]));
  }
}

class Copy : public CopierTest {
 protected:
  static ::testing::AssertionResult Check(const Scenario& scenario) {
    return scenario.Check(GetParam().source, GetParam().destination,
                          [](std::span<const Box> boxes) { GetParam().Copy(boxes); });
  }
};

TEST_P(Copy, OddRowsAtUnalignedBases) {
  for (const int bytes : {1, 6, 92, 132, 576, 656}) EXPECT_TRUE(Check(OddRows(bytes))) << bytes;
}

TEST_P(Copy, PoolsWithHeadsFirst) {
  for (const int bytes : {31, 32, 33, 48, 64, 96, 255, 256, 448, 512})
    EXPECT_TRUE(Check(HeadsOf(bytes))) << bytes;
  for (const int bytes : {32, 40, 128}) EXPECT_TRUE(Check(HeadsOf(bytes, /*heads=*/19))) << bytes;
}

TEST_P(Copy, LeavesOutEmptyBoxes) {
  Arena from(GetParam().source, 4096);
  Arena to(GetParam().destination, 4096);
  const Bytes untouched = GuardBytes(to.size(), 1);
  from.Write(0, GuardBytes(from.size(), 2));
  to.Write(0, untouched);
  const int32_t table[] = {1, 0};
  for (Box box : {Box{.planes = 0}, Box{.rows = 0}, Box{.dims = {1, 0, 1}}}) {
    box.run_bytes = 64;
    box.src = {.base = from.address(), .plane_stride = 64, .table = table, .page_stride = 256};
    box.dst = {.base = to.address(), .plane_stride = 256, .row_stride = 64};
    GetParam().Copy({&box, 1});
    EXPECT_TRUE(SameBytes(to.Read(0, to.size()), untouched));
  }
}

TEST_P(Copy, LongTables) {
  for (const int rows : {100, 2000, 20000}) EXPECT_TRUE(Check(LongTables(rows))) << rows;
}

TEST_P(Copy, ManyPlanes) { EXPECT_TRUE(Check(ManyPlanes())); }

TEST_P(Copy, ManyRandomBoxes) { EXPECT_TRUE(Check(RandomBoxes(500, 1))); }

TEST_P(Copy, StateRowOfTwoMiB) {
  const Box state = {.planes = 2, .dims = {32, 128, 128}, .run_bytes = 4};
  EXPECT_TRUE(Check(Scenario().Add(state, {.page_rows = 1}, {.page_rows = 1})));
  EXPECT_TRUE(Check(Scenario().Add(state, {.page_rows = 1}, {.page_rows = 1, .transposed = true})));
}

TEST_P(Copy, OffsetsBeyondFourGiB) {
  // Pinning that much would take seconds, and its addresses are worked out in the same way.
  CheckFarOffsets(GetParam().on_gpu() ? Memory::kDevice : Memory::kHost,
                  [](auto boxes) { GetParam().Copy(boxes); });
}

INSTANTIATE_TEST_SUITE_P(, Copy, ::testing::ValuesIn(AllCopiers()),
                         ::testing::PrintToStringParamName());

// The graph runs only after the tables that it was captured from are gone.
void CaptureAndReplay(std::span<const Box> boxes) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> own_stream(stream,
                                                                              cudaStreamDestroy);
  Box box = boxes.front();
  std::vector<int32_t> slots(box.src.table, box.src.table + box.rows);
  box.src.table = slots.data();
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_EQ(kernels::CopyOnGpu({&box, 1}, stream), cudaSuccess);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> own_graph(graph, cudaGraphDestroy);
  std::ranges::fill(slots, 0);

  cudaGraphExec_t exec = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&exec, graph), cudaSuccess);
  EXPECT_EQ(cudaGraphLaunch(exec, stream), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(cudaGraphExecDestroy(exec), cudaSuccess);
}

TEST(CudaGraph, CapturesACopyWithItsTables) {
  if (!HasGpu()) GTEST_SKIP() << "needs a GPU";
  ASSERT_EQ(kernels::LoadGpuKernels(), cudaSuccess);
  for (const int rows : {100, 20000}) {
    EXPECT_TRUE(LongTables(rows).Check(Memory::kDevice, Memory::kDevice, CaptureAndReplay)) << rows;
  }
}

// Checks the bytes, and returns the words of each launch.
std::vector<uint32_t> Launches(const Scenario& scenario) {
  std::vector<uint32_t> words;
  EXPECT_TRUE(scenario.Check(Memory::kHost, Memory::kHost,
                             [&](auto boxes) { words = test::InterpretLaunches(boxes); }));
  return words;
}

TEST(PackLaunches, TakesEightBoxesInALaunch) {
  for (const int bytes : {1, 6, 92, 132, 576, 656}) {
    EXPECT_THAT(Launches(OddRows(bytes)), SizeIs(3)) << "20 boxes with rows of " << bytes;
  }
}

TEST(PackLaunches, GrowsWithTheTables) {
  EXPECT_THAT(Launches(LongTables(100)), ElementsAre(Le(kernels::SmallLaunch::kWords)));
  EXPECT_THAT(Launches(LongTables(2000)), ElementsAre(Gt(kernels::SmallLaunch::kWords)));
  EXPECT_THAT(Launches(LongTables(20000)), SizeIs(Gt(3)));
}

TEST(PackLaunches, CutsManyPlanes) { EXPECT_THAT(Launches(ManyPlanes()), SizeIs(1)); }

TEST(PackLaunches, RandomBoxes) { EXPECT_THAT(Launches(RandomBoxes(500, 2)), SizeIs(Gt(50))); }

TEST(PackLaunches, LaunchesNothingForNoRows) {
  EXPECT_THAT(Launches(Scenario().Add({.rows = 0, .run_bytes = 8}, {}, {})), SizeIs(0));
}

TEST(PackLaunches, OffsetsBeyondFourGiB) {
  CheckFarOffsets(Memory::kHost, [](auto boxes) { test::InterpretLaunches(boxes); });
}

TEST(PackLaunches, KeepsAHugeBoxWithinTheDivisorsRange) {
  const Box box = {.planes = 3, .rows = 5 * kGiB / 1001, .run_bytes = 1001};
  int64_t bytes = 0;
  kernels::PackLaunches({&box, 1}, [&](const kernels::LargeLaunch& launch, uint32_t) {
    for (const kernels::PackedBox& part : std::span(launch.head.boxes, launch.head.box_count)) {
      EXPECT_LE(part.units, kGiB);
      bytes += int64_t{part.units} * part.unit_bytes;
    }
  });
  EXPECT_EQ(bytes, box.bytes());
}

TEST(Divisor, AgreesWithPlainDivision) {
  constexpr uint32_t kLargest = INT32_MAX;
  std::mt19937 random(3);
  std::vector<uint32_t> values = {kLargest};
  for (uint32_t value = 1; value < 2000; ++value) values.push_back(value);
  for (int bit = 2; bit < 31; ++bit) {
    for (const int near : {-1, 0, 1}) values.push_back((1U << bit) + near);
    for (int i = 0; i < 100; ++i) values.push_back((1U << bit) + random() % (1U << bit));
  }
  for (const uint32_t value : values) {
    const auto divisor = kernels::Divisor::Of(value);
    const uint32_t last_multiple = kLargest / value * value;
    for (const uint32_t n : {0U, value - 1, value, last_multiple - 1, last_multiple, kLargest,
                             static_cast<uint32_t>(random() / 2)}) {
      uint32_t quotient = n;
      ASSERT_EQ(divisor.Split(quotient), n % value) << n << " / " << value;
      ASSERT_EQ(quotient, n / value) << n << " / " << value;
    }
  }
}

TEST(ForEachPart, CutsBetweenPlanesOrPages) {
  using Shapes = std::vector<std::pair<int64_t, int64_t>>;  // Planes and rows.
  const auto parts = [](const Arrangement& pool, int64_t bytes) {
    Scenario scenario;
    scenario.Add({.planes = 3, .rows = 10, .run_bytes = 8}, {}, pool);
    Shapes shapes;
    kernels::ForEachPart(scenario.boxes()[0], bytes,
                         [&](const Box& part) { shapes.emplace_back(part.planes, part.rows); });
    return shapes;
  };
  EXPECT_EQ(parts({.page_rows = 4}, 240), (Shapes{{3, 10}}));
  EXPECT_EQ(parts({.page_rows = 4}, 200), (Shapes{{2, 10}, {1, 10}}));
  EXPECT_EQ(parts({.page_rows = 4, .first_row = 1}, 70),
            (Shapes{{1, 7}, {1, 3}, {1, 7}, {1, 3}, {1, 7}, {1, 3}}));
  EXPECT_EQ(parts({.page_rows = 6}, 1), (Shapes{{1, 6}, {1, 4}, {1, 6}, {1, 4}, {1, 6}, {1, 4}}));
  EXPECT_EQ(parts({.page_rows = 4, .planes_in_pages = true}, 70), (Shapes{{3, 10}}));
}

TEST(CountRuns, EqualsTheRunsThatForEachStripVisits) {
  const Scenario scenario = RandomBoxes(2000, 4);
  for (const Box& box : scenario.boxes()) {
    int64_t runs = 0;
    int64_t bytes = 0;
    kernels::ForEachStrip(box, [&](const kernels::Strip& strip) {
      runs += strip.count;
      bytes += strip.count * strip.bytes;
    });
    ASSERT_EQ(kernels::CountRuns(box), runs);
    ASSERT_EQ(bytes, box.bytes());
  }
}

TEST(CountRuns, MergesNeighbouringPages) {
  const Box shape = {.planes = 3, .rows = 64, .dims = {1, 2, 4}, .run_bytes = 2};
  const Arrangement in_order = {.page_rows = 4, .shuffled = false};
  Scenario scenario;
  scenario.Add(shape, in_order, {}).Add(shape, in_order, {.row_padding = 1});
  EXPECT_EQ(kernels::CountRuns(scenario.boxes()[0]), 3);
  EXPECT_EQ(kernels::CountRuns(scenario.boxes()[1]), 3 * 64);
}

}  // namespace
}  // namespace kvhaul::testing
