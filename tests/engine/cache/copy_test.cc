// Copies between and within pools, against a naive copy.

#include <algorithm>
#include <numeric>

#include "engine/cache/move.h"
#include "kernels/copy_engine.h"
#include "kernels/strips.h"
#include "tests/engine/cache/shadow.h"
#include "tests/kernels/interpreter.h"
#include "tests/support/contents.h"
#include "tests/support/dice.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {
namespace {

using Ids = std::vector<int64_t>;
using enum Memory;

constexpr int kLayers = 4;
constexpr int64_t kSlots = 48;

struct Setting {
  const char* name;
  Memory from = kHost;
  Memory to = kHost;
  bool resident = false;  // The kernel reads the tables.
  CopyMethod method = CopyMethod::kAuto;
  int block_quota = 0;

  bool tables_on_gpu() const { return resident && from != kHost; }
};

void PrintTo(const Setting& setting, std::ostream* out) { *out << setting.name; }

// What a GPU does with tables that lie on it, done by the CPU from the same launch arguments.
Status Interpret(const engine::PoolBody& from, const Indices& from_slots,
                 const engine::PoolBody& to, const Indices& to_slots, const CopyOptions& options) {
  const auto all = JobsFor(from, {from_slots, 0}, to, {to_slots, 0}, options.groups);
  if (!all.ok()) return {Code::kInvalidArgument, std::string(all.status().message())};
  const auto run = [&](const std::vector<engine::Job>& jobs) {
    for (engine::Job job : jobs) {
      job.lookups.skipped = options.skipped;
      InterpretLaunches({&job.box, 1}, job.lookups);
    }
  };
  const auto jobs = all->InLayers(
      {options.first_layer, options.first_layer + options.layer_count.value_or(kLayers)});
  if (&from != &to) {
    run(jobs);
    return {};
  }
  for (const engine::Round& round : engine::RoundsOf(jobs, 4096)) {
    const Block scratch = SparseBlock(round.bytes);
    run(round.Gathers(reinterpret_cast<uintptr_t>(scratch.get())));
    run(round.Scatters(reinterpret_cast<uintptr_t>(scratch.get())));
  }
  return {};
}

// `count` different numbers below `end`.
Ids Draw(Dice& dice, int64_t count, int64_t end) {
  Ids ids(end);
  std::iota(ids.begin(), ids.end(), 0);
  if (dice.OneIn(4)) {
    std::ranges::rotate(ids, ids.begin() + dice.Below(end));
  } else {
    for (int64_t i = 0; i < count; ++i) std::swap(ids[i], ids[dice.Between(i, end - 1)]);
  }
  ids.resize(count);
  return ids;
}

Model RandomModel(Dice& dice) {
  const std::vector<int> layers = dice.OneIn(2) ? std::vector{0, 1, 2, 3} : std::vector{0, 3};
  const Model::Attention kinds[] = {
      {.layers = layers, .heads = 2, .key_size = 32, .value_size = 16},
      {.layers = layers, .heads = 3, .key_size = 16, .value_size = 16, .label_size = 3},
      {.layers = layers, .latent_size = 32, .rope_size = 16},
      {.layers = layers, .index_size = 8}};
  return {.layers = kLayers, .attention = {dice.Among(kinds)}};
}

Layout RandomLayout(Dice& dice, const Model& model, DType dtype) {
  const int page_size = dice.Pick({1, 2, 4});
  return *Layout::ForModel(
      model, {.page_size = page_size,
              .pages = kSlots / page_size,
              .format = dice.Pick({"layer-first", "page-first", "page-first-direct", "page-head",
                                   "vllm-nhd", "vllm-hnd", "flashinfer-nhd", "flashinfer-hnd",
                                   "cross-layer", "trtllm"}),
              .kv_dtype = dtype});
}

// Random indices for `count` slots of a layout, and the slots that they mean.
struct RandomIndices {
  RandomIndices(Dice& dice, const Layout& layout, int64_t count, bool may_map)
      : pages(dice.OneIn(2)) {
    const int per_id = pages ? layout.groups[0].page_size : 1;
    ids = Draw(dice, count / per_id, kSlots / per_id);
    if (may_map && dice.OneIn(3)) map = Draw(dice, kSlots, kSlots);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t slot = ids[row / per_id] * per_id + row % per_id;
      slots.push_back(map.empty() ? slot : map[slot]);
    }
  }

  bool pages;
  Ids ids;
  Ids map;
  Ids slots;
};

class CopyTest : public testing::TestWithParam<Setting> {
 protected:
  struct Slots {
    Ids ids;
    bool pages = false;
    Ids map;
  };

  void SetUp() override {
    if (GetParam().from != kHost && GpuCount() == 0) GTEST_SKIP() << "no GPU";
  }

  // Whether anything was skipped.
  static Result<bool> CopySlots(const Pool& from, const Slots& source, const Pool& to,
                                const Slots& destination, CopyOptions options = {}) {
    const bool on_gpu = GetParam().tables_on_gpu();
    const Table<int64_t> tables[] = {{source.ids, on_gpu},
                                     {source.map, on_gpu},
                                     {destination.ids, on_gpu},
                                     {destination.map, on_gpu}};
    const Indices from_slots = {tables[0].span(), source.pages, tables[1].span()};
    const Indices to_slots = {tables[2].span(), destination.pages, tables[3].span()};
    const Table<int32_t> skipped({0}, on_gpu);
    options.method = GetParam().method;
    options.block_quota = GetParam().block_quota;
    options.skipped = skipped.data();
    Status status;
    if (GetParam().resident && !on_gpu) {
      if (options.groups.empty()) options.groups = {"full"};
      status = Interpret(engine::PoolBody::Of(from), from_slots, engine::PoolBody::Of(to), to_slots,
                         options);
    } else {
      status = Copy(from, from_slots, to, to_slots, options);
    }
    if (!status.ok()) return status;
    return skipped.front() != 0;
  }

  static void CheckRandomCopy(uint64_t seed, bool within) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Model model = RandomModel(dice);
    const DType dtype = dice.Pick({DType::kBf16, DType::kFp8E4m3, DType::kFp4x2});
    Shadow from(RandomLayout(dice, model, dtype),
                within ? std::max(GetParam().from, GetParam().to) : GetParam().from, seed);
    Shadow other(RandomLayout(dice, model, dtype), GetParam().to, seed + 1);
    Shadow& to = within ? from : other;
    const int64_t count = 4 * dice.Between(0, kSlots / 4);
    const bool may_map = !GetParam().resident || GetParam().method != CopyMethod::kEngine;
    const RandomIndices source(dice, from.image.layout, count, may_map);
    const RandomIndices destination(dice, to.image.layout, count, may_map);
    const int first = dice.OneIn(2) ? 0 : dice.Below(kLayers);
    const std::optional<int> layers =
        dice.OneIn(2) ? std::nullopt : std::optional(dice.Between(0, kLayers - first));

    EXPECT_FALSE(*CopySlots(from.pool, {source.ids, source.pages, source.map}, to.pool,
                            {destination.ids, destination.pages, destination.map},
                            {.first_layer = first, .layer_count = layers}));
    to.image.Take(from.image, "full", source.slots, destination.slots, first,
                  first + layers.value_or(kLayers));
    EXPECT_TRUE(from.IsAsExpected());
    EXPECT_TRUE(other.IsAsExpected());
  }

  static Layout Hybrid(int page_size = 4) {
    return *Layout::ForModel(
        TinyHybrid(), {.page_size = page_size, .pages = kSlots / page_size, .state_slots = 4});
  }
};

TEST_P(CopyTest, MatchesANaiveCopyBetweenAnyFormatsLayersAndTables) {
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed)
    CheckRandomCopy(seed, /*within=*/false);
}

TEST_P(CopyTest, MovesOverlappingSlotsWithinAPool) {
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed)
    CheckRandomCopy(seed, /*within=*/true);
}

TEST_P(CopyTest, TakesStateOnlyWhenItIsNamed) {
  const Shadow from(Hybrid(), GetParam().from, 1);
  Shadow to(Hybrid(1), GetParam().to, 2);
  EXPECT_FALSE(*CopySlots(from.pool, {{3, 0}}, to.pool, {{1, 2}}));
  to.image.Take(from.image, "full", Ids{3, 0}, Ids{1, 2});
  EXPECT_TRUE(to.IsAsExpected());
  EXPECT_FALSE(*CopySlots(from.pool, {{2}}, to.pool, {{3}}, {.groups = {"state"}}));
  to.image.Take(from.image, "state", Ids{2}, Ids{3});
  EXPECT_TRUE(to.IsAsExpected());
}

TEST_P(CopyTest, ABadIdIsSkippedByTheKernelAndOtherwiseRefused) {
  const bool skips = GetParam().resident && GetParam().method != CopyMethod::kEngine;
  Shadow from(Hybrid(), std::max(GetParam().from, GetParam().to), 1);
  Shadow other(Hybrid(), GetParam().to, 2);
  for (const int64_t bad : {int64_t{-1}, kSlots, int64_t{1} << 32, INT64_MIN, INT64_MAX}) {
    const std::pair<Slots, Slots> calls[] = {{{{1, bad, 2}}, {{2, 3, 4}}},
                                             {{{1, 5, 2}}, {{2, bad, 4}}},
                                             {{{0, 1, 2}, false, {1, bad, 2}}, {{2, 3, 4}}},
                                             {{{1, 5, 2}}, {{0, bad, 1}, false, {2, 4}}}};
    for (const auto& [source, destination] : calls) {
      for (Shadow* to : {&other, &from}) {
        const Result<bool> skipped = CopySlots(from.pool, source, to->pool, destination);
        if (skips) {
          EXPECT_TRUE(*skipped);
          to->image.Take(from.image, "full", Ids{1, 2}, Ids{2, 4});
        } else {
          EXPECT_EQ(skipped.status().code(), Code::kInvalidArgument);
        }
        ASSERT_TRUE(to->IsAsExpected()) << bad;
      }
    }
  }
}

TEST_P(CopyTest, LongTablesSpanSeveralLaunchesAndRounds) {
  constexpr int64_t kMany = 20000;
  const Model model = {.layers = kLayers,
                       .attention = {{.layers = {0, 1, 2, 3}, .latent_size = 2, .rope_size = 2}}};
  Shadow pool(*Layout::ForModel(model, {.page_size = 1, .pages = kMany + 1}),
              std::max(GetParam().from, GetParam().to), 1);
  Ids from(kMany);
  std::iota(from.begin(), from.end(), 0);
  Ids to = from;
  for (int64_t& slot : to) ++slot;
  EXPECT_FALSE(*CopySlots(pool.pool, {from}, pool.pool, {to}));
  pool.image.Take(pool.image, "full", from, to);
  EXPECT_TRUE(pool.IsAsExpected());
}

constexpr Setting kHostSettings[] = {{"Host"}, {"Interpreted", kHost, kHost, true}};
constexpr Setting kCudaSettings[] = {
    {"OnDevice", kDevice, kDevice},
    {"ResidentOnDevice", kDevice, kDevice, true},
    {"ResidentToHostInTwoBlocks", kDevice, kPinned, true, CopyMethod::kKernel, 2},
    {"ResidentFromHost", kPinned, kDevice, true},
    {"ToHostByEngine", kDevice, kPinned, false, CopyMethod::kEngine},
    {"ResidentFromHostByEngine", kPinned, kDevice, true, CopyMethod::kEngine}};
INSTANTIATE_TEST_SUITE_P(Cpu, CopyTest, testing::ValuesIn(kHostSettings),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, CopyTest, testing::ValuesIn(kCudaSettings),
                         testing::PrintToStringParamName());

Layout Small() {
  return *Layout::ForModel(TinyHybrid(), {.page_size = 4, .pages = 6, .state_slots = 3});
}

TEST(Copy, RefusesABadCallAndChangesNothing) {
  const Shadow from(Small(), kHost, 1);
  const Shadow to(Small(), kHost, 2);
  const auto refused = [&](const Ids& source, const Ids& destination, const CopyOptions& options,
                           const char* cause) {
    EXPECT_THAT(Copy(from.pool, Indices{source}, to.pool, Indices{destination}, options),
                Is(Code::kInvalidArgument, cause));
  };
  refused({1, 24}, {1, 2}, {}, "slot id 24 at index 1 is out of range");
  refused({1, 2}, {3, 3}, {}, "slot id 3 is in the destination twice");
  refused({1, 2}, {3}, {}, "names 2 slots, but the destination 1");
  refused({1}, {1}, {.groups = {"draft"}}, "no group \"draft\"");
  refused({1}, {1}, {.first_layer = 4}, "layer 4 is not among the model's 4");
  refused({1}, {1}, {.first_layer = -1}, "layer -1");
  refused({1}, {1}, {.first_layer = 2, .layer_count = 3}, "3 layers from layer 2");
  refused({1}, {1}, {.layer_count = -1}, "-1 layers");
  refused({1}, {1}, {.block_quota = -1}, "block_quota");
  const Shadow stage(*Layout::ForModel(TinyHybrid(), {.pp = 2, .rank = 1}), kHost, 3);
  EXPECT_THAT(
      Copy(from.pool, Indices{}, stage.pool, Indices{}, {.first_layer = 1, .layer_count = 1}),
      Is(Code::kInvalidArgument, "layer 1 is not among the pool's, which are 2 to 3"));
  EXPECT_TRUE(to.IsAsExpected());
}

TEST(Copy, ShiftsARequestWithinItsPoolAndTakesSomeGroupsOrLayers) {
  Shadow pool(Small(), kHost, 1);
  const Selection before = {.tokens = 11, .pages = {0, 1, 2}, .state_slot = 1};
  Selection after = {.tokens = 11, .prefix = 2, .pages = {1, 2, 0}, .state_slot = 2};
  EXPECT_THAT(Copy(pool.pool, before, pool.pool, after), IsOk());
  pool.image.Take(Image(pool.image), before, after);
  EXPECT_TRUE(pool.IsAsExpected());

  EXPECT_THAT(Copy(pool.pool, {.state_slot = 0}, pool.pool, {.state_slot = 1},
                   {.groups = {"state"}, .first_layer = 2, .layer_count = 1}),
              IsOk());
  pool.image.Take(pool.image, "state", Ids{0}, Ids{1}, 2, 3);
  EXPECT_TRUE(pool.IsAsExpected());
}

TEST(Copy, MovesGroupsThatLieOverEachOtherAsOne) {
  const Field bytes = {.name = "row", .dtype = DType::kUint8, .page_stride = 1, .planes = {{}}};
  const Layout layout = {
      .layers = 1,
      .groups = {{.name = "full", .pages = 4, .fields = {bytes}},
                 {.name = "state", .state = true, .pages = 4, .fields = {bytes}}}};
  std::string memory = "ks..";
  const Buffers buffers = {{memory.data()}, {4}, {1}};
  const Pool pool = *Pool::Wrap(layout, buffers, buffers);
  EXPECT_THAT(Copy(pool, {.tokens = 1, .pages = {0}, .state_slot = 1}, pool,
                   {.tokens = 1, .pages = {1}, .state_slot = 2}),
              IsOk());
  EXPECT_EQ(memory, "kks.");
}

TEST(Copy, SkipsABufferWhoseAddressIsNullOrMisaligned) {
  const Model model = {.layers = 3, .attention = {{.layers = {0, 1, 2}, .latent_size = 8}}};
  const Layout layout = *Layout::ForModel(model, {.page_size = 1, .pages = 2});
  const Shadow from(layout, kHost, 1);
  Shadow to(layout, kHost, 2);
  const auto address = [&](int i) {
    return reinterpret_cast<uint64_t>(to.pool.kv_buffers().data_ptrs[i]);
  };
  const uint64_t first[] = {0, address(1) + 2};
  const uint64_t second[] = {address(2)};
  const engine::PoolBody tables(
      engine::PoolMemory::BehindTables(layout, kDevice, 0, first, second));
  int32_t skipped = 0;
  const Ids ids = {1};
  EXPECT_THAT(
      Interpret(engine::PoolBody::Of(from.pool), {ids}, tables, {ids}, {.skipped = &skipped}),
      IsOk());
  EXPECT_EQ(skipped, 1);
  to.image.Take(from.image, "full", ids, ids, 2, 3);
  EXPECT_TRUE(to.IsAsExpected());
}

kernels::Box PagesOf(const std::vector<int32_t>& table, int64_t page_bytes) {
  const kernels::Side side = {
      .plane_stride = int64_t{1} << 32, .table = table.data(), .page_stride = page_bytes};
  return {
      .planes = 3, .rows = std::ssize(table), .run_bytes = page_bytes, .src = side, .dst = side};
}

TEST(CopyEngine, IsChosenForLongRunsAlone) {
  std::vector<int32_t> table(4096);
  std::iota(table.begin(), table.end(), 0);
  EXPECT_TRUE(kernels::SuitsEngine(PagesOf(table, 2048)));
  EXPECT_FALSE(kernels::SuitsEngine(PagesOf(table, 128)));
  std::reverse(table.begin() + 2048, table.end());
  EXPECT_FALSE(kernels::SuitsEngine(PagesOf(table, 2048)));
  EXPECT_TRUE(kernels::SuitsEngine(PagesOf(table, 2 << 20)));
}

TEST(CopyEngine, GetsNoStripAcrossTwoAllocations) {
  const std::vector<int32_t> table = {5};
  kernels::Box box = PagesOf(table, 256);
  box.src.plane_stride = 256;
  box.src.page_stride = 3 * 256;
  std::vector<int64_t> bytes;
  const auto note = [&](const kernels::Strip& strip) {
    bytes.push_back(strip.bytes * strip.count);
  };
  kernels::ForEachStripWithinBuffers(box, note);
  EXPECT_THAT(bytes, testing::ElementsAre(256, 256, 256));
  bytes.clear();
  box.dst = box.src;
  kernels::ForEachStripWithinBuffers(box, note);
  EXPECT_THAT(bytes, testing::ElementsAre(768));
}

TEST(CudaCopy, AGraphReadsItsTablesEachTimeThatItRuns) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  Shadow device(Small(), kDevice, 1);
  Shadow host(Small(), kPinned, 2);
  Table<int64_t> from({0, 0}, true);
  Table<int64_t> to({0, 0}, true);
  const Table<int32_t> skipped({0}, true);
  EXPECT_THAT(Copy(device.pool, Indices{from.span()}, host.pool, Indices{to.span()}),
              Is(Code::kInvalidArgument, "`skipped`"));

  Stream stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  CheckCuda(cudaStreamCreate(&stream));
  CheckCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (const Shadow* pool : {&host, &device}) {
    EXPECT_THAT(Copy(device.pool, Indices{from.span()}, pool->pool, Indices{to.span()},
                     {.stream = stream, .skipped = skipped.data()}),
                IsOk());
  }
  CheckCuda(cudaStreamEndCapture(stream, &graph));
  CheckCuda(cudaGraphInstantiate(&runnable, graph));
  for (const auto& [source, destination] :
       {std::pair(Ids{1, 2}, Ids{2, 1}), std::pair(Ids{9, 7}, Ids{0, 9})}) {
    from.Set(source);
    to.Set(destination);
    CheckCuda(cudaGraphLaunch(runnable, stream));
    host.image.Take(device.image, "full", source, destination);
    device.image.Take(device.image, "full", source, destination);
    EXPECT_TRUE(host.IsAsExpected());
    EXPECT_TRUE(device.IsAsExpected());
  }
  EXPECT_EQ(skipped.front(), 0);
  CheckCuda(cudaGraphExecDestroy(runnable));
  CheckCuda(cudaGraphDestroy(graph));
  CheckCuda(cudaStreamDestroy(stream));
}

}  // namespace
}  // namespace kvhaul::test
