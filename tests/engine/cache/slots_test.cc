// Slot allocation, the request table and the host mirror.

#include <atomic>
#include <future>
#include <thread>

#include "tests/engine/cache/shadow.h"
#include "tests/support/contents.h"
#include "tests/support/dice.h"
#include "tests/support/numa.h"
#include "tests/support/outcomes.h"
#include "transport/memory/bus.h"

namespace kvhaul::test {
namespace {

using testing::ElementsAre;
using Ids = std::vector<int64_t>;
using Slots = std::vector<int32_t>;

Slots Take(auto& allocator, int count) {
  Slots slots(count);
  EXPECT_THAT(allocator.Allocate(slots), IsOk());
  return slots;
}

TEST(SlotAllocator, GivesAllOrNothingAndKeepsThePaddingSlot) {
  SlotAllocator slots = *SlotAllocator::Create(6, /*padding=*/true);
  EXPECT_THAT(Take(slots, 3), ElementsAre(1, 2, 3));
  Slots three(3, -7);
  EXPECT_THAT(slots.Allocate(three), Is(Code::kResourceExhausted, "3 wanted, 2 of 5 free"));
  EXPECT_THAT(three, ElementsAre(-7, -7, -7));
  EXPECT_THAT(slots.Free(Slots{2, 3}), IsOk());
  EXPECT_THAT(Take(slots, 4), ElementsAre(2, 3, 4, 5));
  slots.Clear();
  EXPECT_EQ(slots.available(), 5);
  EXPECT_THAT(Take(slots, 1), ElementsAre(1));
}

TEST(SlotAllocator, ABadFreeChangesNothing) {
  SlotAllocator slots = *SlotAllocator::Create(6, /*padding=*/true);
  Take(slots, 2);
  EXPECT_THAT(slots.Free(Slots{1, 1}), Is(Code::kInvalidArgument, "slot 1 is free already"));
  EXPECT_THAT(slots.Free(Slots{1, 4}), Is(Code::kInvalidArgument, "slot 4 is free already"));
  for (const int32_t foreign : {0, 6, -1, INT32_MIN}) {
    EXPECT_THAT(slots.Free(Slots{2, foreign}), Is(Code::kInvalidArgument, "foreign", "1 to 5"));
  }
  EXPECT_EQ(slots.available(), 3);
  EXPECT_THAT(slots.Free(Slots{1, 2}), IsOk());
  for (const int64_t count : {int64_t{0}, int64_t{1} << 31}) {
    EXPECT_THAT(SlotAllocator::Create(count).status(),
                Is(Code::kInvalidArgument, std::to_string(count)));
  }
}

TEST(SlotAllocator, NeverGivesOneSlotToTwoThreads) {
  SlotAllocator slots = *SlotAllocator::Create(16);
  std::array<std::atomic<int>, 16> holders = {};
  const auto churn = [&](uint64_t seed) {
    Dice dice(seed);
    for (int round = 0; round < 5000; ++round) {
      Slots own(dice.Between(1, 9));
      if (!slots.Allocate(own).ok()) continue;
      for (const int32_t slot : own) EXPECT_EQ(++holders.at(slot), 1);
      for (const int32_t slot : own) --holders.at(slot);
      EXPECT_THAT(slots.Free(own), IsOk());
    }
  };
  {
    const std::jthread threads[] = {std::jthread(churn, 1), std::jthread(churn, 2),
                                    std::jthread(churn, 3)};
  }
  EXPECT_EQ(slots.available(), 16);
}

class PoolTest : public testing::TestWithParam<Memory> {
 protected:
  void SetUp() override {
    if (GetParam() != Memory::kHost && GpuCount() == 0) GTEST_SKIP() << "no GPU";
  }

  static Layout Hybrid(const LayoutOptions& options = {
                           .page_size = 4, .pages = 12, .state_slots = 5}) {
    return *Layout::ForModel(TinyHybrid(), options);
  }

  static void ExpectZeroed(Shadow& pool, const Ids& slots) {
    pool.image.Take(pool.image.Zeroed(), "state", slots, slots);
  }
};

TEST_P(PoolTest, StateSlotsComeZeroedAndCanBeCopiedAndForked) {
  for (const char* format : {"layer-first", "vllm-nhd"}) {
    Shadow pool(Hybrid({.state_slots = 5, .format = format}), GetParam(), 1);
    const Shadow other(Hybrid(), GetParam(), 2);
    StateSlots state = *StateSlots::Create(pool.pool, {.padding = true});
    EXPECT_THAT(Take(state, 2), ElementsAre(1, 2));
    ExpectZeroed(pool, {1, 2});
    EXPECT_TRUE(pool.IsAsExpected());

    EXPECT_THAT(Copy(other.pool, {.state_slot = 0}, pool.pool, {.state_slot = 1}), IsOk());
    EXPECT_EQ(*state.Fork(1), 3);
    EXPECT_THAT(state.Copy(3, 2), IsOk());
    pool.image.Take(other.image, "state", Ids{0, 0, 0}, Ids{1, 2, 3});
    EXPECT_TRUE(pool.IsAsExpected());

    EXPECT_THAT(state.Free(Slots{2}), IsOk());
    EXPECT_THAT(state.Fork(2).status(), Is(Code::kInvalidArgument, "state slot 2 is free"));
    EXPECT_THAT(state.Copy(1, 2), Is(Code::kInvalidArgument, "state slot 2 is free"));
    EXPECT_THAT(Take(state, 2), ElementsAre(2, 4));
    EXPECT_THAT(state.Fork(1).status(), Is(Code::kResourceExhausted, "out of state slots"));
    ExpectZeroed(pool, {2, 4});
    EXPECT_TRUE(pool.IsAsExpected());
    state.Clear();
    EXPECT_EQ(state.available(), 4);
  }
}

TEST_P(PoolTest, ScratchStateHoldsDraftsAndCannotBeSent) {
  Agent agent = *Agent::Create();
  // One buffer holds conv and then SSM, each as [layers, slots, ...].
  Layout layout = Hybrid();
  const int64_t conv_bytes = 2 * 5 * layout.groups[1].fields[0].page_stride;
  for (Field& field : layout.groups[1].fields) {
    field.planes[1].offset += 5 * field.page_stride;
    for (Plane& plane : field.planes)
      plane = {plane.layer, 0, plane.offset + (field.name == "ssm" ? conv_bytes : 0)};
  }
  Shadow pool(*agent.Allocate(layout, GetParam()), 1);
  EXPECT_EQ(StateSlots::Create(pool.pool)->scratch(), nullptr);
  const StateSlots state = *StateSlots::Create(pool.pool, {.draft_tokens = 3});
  const Pool& scratch = *state.scratch();
  EXPECT_EQ(*scratch.memory(), GetParam());
  EXPECT_EQ(scratch.layout().PoolBytes(), 15 * layout.StateBytes());
  EXPECT_THAT(agent.Send("key", scratch, {.state_slot = 0}).status(),
              Is(Code::kInvalidArgument, "does not belong to this agent"));

  const Ids drafts = {14, 0, 5};
  EXPECT_THAT(Copy(pool.pool, Indices{Ids{0, 1, 2}}, scratch, Indices{drafts}), IsOk());
  EXPECT_THAT(Copy(scratch, Indices{drafts}, pool.pool, Indices{Ids{4, 0, 1}}), IsOk());
  pool.image.Take(pool.image, "state", Ids{0, 1, 2}, Ids{4, 0, 1});
  EXPECT_TRUE(pool.IsAsExpected());
}

TEST_P(PoolTest, AChunkedRequestKeepsItsRowAndYieldsASelection) {
  Shadow pool(Hybrid(), GetParam(), 1);
  const Shadow source(Hybrid(), GetParam(), 2);
  StateSlots state = *StateSlots::Create(pool.pool);
  RequestTable table = *RequestTable::Create({.rows = 2, .state = &state});
  EXPECT_EQ(table.Open("other")->index, 0);
  const RequestTable::Row row = *table.Open("chunked");
  ExpectZeroed(pool, {0, 1});
  EXPECT_THAT(table.Write("chunked", 0, Slots{9, 3, 40}), IsOk());
  EXPECT_THAT(table.Write("chunked", 2, Slots{7, 8}), IsOk());
  const Selection from = {.tokens = 4, .pages = {2}, .state_slot = 3};
  EXPECT_THAT(Copy(source.pool, from, pool.pool, *table.Select("chunked")), IsOk());
  EXPECT_EQ(*table.Open("chunked"), row);
  pool.image.Take(source.image, from,
                  {.tokens = 4, .pages = {9, 3, 7, 8}, .state_slot = 1, .by_slot = true});
  EXPECT_TRUE(pool.IsAsExpected());

  EXPECT_THAT(table.Write("chunked", 5, Slots{1}), Is(Code::kInvalidArgument, "has 4 slots"));
  EXPECT_THAT(table.Write("chunked", 1, Slots{1}, "window"),
              Is(Code::kInvalidArgument, "has 0 slots"));
  EXPECT_TRUE(table.Select("chunked")->group_pages.empty());
  EXPECT_THAT(table.Write("chunked", 0, Slots{5}, "window"), IsOk());
  EXPECT_THAT(table.Select("chunked")->group_pages.at("window"), ElementsAre(5));
  EXPECT_EQ(table.Select("chunked")->tokens, 4);
  EXPECT_THAT(table.Open("third").status(), Is(Code::kResourceExhausted, "request rows"));
  EXPECT_THAT(table.Finish("other"), IsOk());
  EXPECT_THAT(table.Finish("other"), Is(Code::kInvalidArgument, "\"other\" is not open"));
  EXPECT_EQ(table.Open("third")->index, 0);
}

TEST_P(PoolTest, ARequestCanKeepOneOfItsCheckpoints) {
  const Shadow pool(Hybrid(), GetParam(), 1);
  StateSlots state = *StateSlots::Create(pool.pool);
  {
    RequestTable table = *RequestTable::Create({.rows = 4, .state = &state, .checkpoints = 2});
    EXPECT_EQ(*table.Open("a"), (RequestTable::Row{0, 0, {1, 2}}));
    EXPECT_THAT(table.Open("b").status(), Is(Code::kResourceExhausted, "3 wanted, 2 of 5 free"));
    EXPECT_EQ(table.available(), 3);
    EXPECT_THAT(table.Finish("a", 4), Is(Code::kInvalidArgument, "slot 4 does not belong"));
    EXPECT_THAT(table.Finish("a", 2), IsOk());
    EXPECT_EQ(*table.Open("b"), (RequestTable::Row{0, 0, {1, 3}}));
  }
  EXPECT_EQ(state.available(), 4);
  EXPECT_THAT(state.Free(Slots{2}), IsOk());
  EXPECT_THAT(RequestTable::Create({.rows = 1, .state = &state, .checkpoints = 3}).status(),
              Is(Code::kInvalidArgument, "not 3"));
  EXPECT_THAT(RequestTable::Create({.rows = 1, .checkpoints = 1}).status(),
              Is(Code::kInvalidArgument, "need state"));
}

TEST_P(PoolTest, AMirrorOfAnyFormatRestoresABatchToOtherSlots) {
  Model model = TinyHybrid();
  model.attention.push_back(
      {.name = "window", .layers = {0}, .heads = 1, .key_size = 8, .value_size = 8, .window = 6});
  for (const char* format :
       {"layer-first", "page-first", "page-first-direct", "page-head", "trtllm"}) {
    Shadow device(*Layout::ForModel(model, {.page_size = 4, .pages = 12, .state_slots = 4}),
                  GetParam(), 1);
    Mirror mirror = *Mirror::Create(
        device.pool,
        *Layout::ForModel(model, {.page_size = 5, .pages = 7, .state_slots = 2, .format = format}));
    const Selection from[] = {{.tokens = 13, .pages = {7, 2, 9, 0}, .state_slot = 3},
                              {.tokens = 9, .prefix = 6, .pages = {-1, 4, 5}, .state_slot = 0}};
    const Mirror::Entry batch[] = {
        {*mirror.Backup(from[0]),
         {.tokens = 13, .prefix = 2, .pages = {4, 5, 7, 11}, .state_slot = 0}},
        {*mirror.Backup(from[1]),
         {.tokens = 9, .prefix = 6, .pages = {-1, 2, 1}, .state_slot = 3}}};
    EXPECT_EQ(mirror.available("full"), 7 - 3 - 1);
    EXPECT_EQ(mirror.available("window"), 7 - 2 - 1);
    const Progress reload = *mirror.Reload(batch);
    EXPECT_THAT(reload.WaitLayer(4, nullptr), Is(Code::kInvalidArgument, "layer 4"));
    EXPECT_THAT(reload.Wait(), IsOk());
    EXPECT_THAT(reload.Poll(), testing::Optional(IsOk()));

    const Image before = device.image;
    Image host = ImageOf(mirror.host()).Zeroed();
    for (int i = 0; i < 2; ++i) {
      host.Take(before, from[i], batch[i].snapshot.selection());
      device.image.Take(before, from[i], batch[i].to);
    }
    EXPECT_TRUE(host.kv == ImageOf(mirror.host()).kv) << format;
    EXPECT_TRUE(device.IsAsExpected()) << format;
  }
}

TEST_P(PoolTest, AMirrorRefusesWhatDoesNotFitUntilASnapshotGoes) {
  const Shadow device(Hybrid(), GetParam(), 1);
  Mirror mirror = *Mirror::Create(device.pool, Hybrid({.page_size = 4, .pages = 4}));
  const Selection request = {.tokens = 8, .pages = {1, 2}, .state_slot = 0};
  std::optional<Snapshot> first = *mirror.Backup(request);
  EXPECT_THAT(mirror.Backup(request).status(),
              Is(Code::kResourceExhausted, "group \"state\"", "0 of 1 free"));
  EXPECT_THAT(mirror.Backup({.tokens = 8, .pages = {1, 99}}, nullptr, {"full"}).status(),
              Is(Code::kInvalidArgument, "99"));
  EXPECT_EQ(mirror.available("full"), 2);
  EXPECT_THAT(mirror.Backup(request, nullptr, {"full"}).status(), IsOk());

  Mirror other = *Mirror::Create(device.pool, Hybrid());
  EXPECT_THAT(other.Reload({{{*first, request}}}).status(),
              Is(Code::kInvalidArgument, "another mirror"));
  EXPECT_THAT(mirror.Reload({{{*first, {.tokens = 7, .pages = {1, 2}, .state_slot = 0}}}}).status(),
              Is(Code::kFailedPrecondition, "8", "7"));
  const Selection same_state = {.tokens = 8, .pages = {3, 4}, .state_slot = 0};
  EXPECT_THAT(mirror.Reload({{{*first, request}, {*first, same_state}}}).status(),
              Is(Code::kInvalidArgument, "\"state\": slot 0 is in two entries"));
  EXPECT_THAT(mirror.Reload({{{*first, request}}})->Wait(), IsOk());
  first.reset();
  EXPECT_EQ(mirror.available("full"), 4);
  EXPECT_THAT(mirror.Backup(request).status(), IsOk());
  EXPECT_THAT(Mirror::Create(device.pool, Hybrid({.tp = 2})).status(),
              Is(Code::kFailedPrecondition, "no source rank holds"));
  EXPECT_TRUE(device.IsAsExpected());
}

TEST_P(PoolTest, TwoSnapshotsMayShareAPageAndLongRunsComeBack) {
  // Rows of 32 KiB, so that on a GPU the copy engine takes them.
  const Model model = {.layers = 2, .attention = {{.layers = {0, 1}, .latent_size = 8192}}};
  const Layout layout =
      *Layout::ForModel(model, {.page_size = 128, .pages = 2, .kv_dtype = DType::kFp32});
  Shadow device(layout, GetParam(), 1);
  Mirror mirror = *Mirror::Create(device.pool, layout);
  const Mirror::Entry batch[] = {
      {*mirror.Backup({.tokens = 64, .pages = {0}}), {.tokens = 64, .pages = {1}}},
      {*mirror.Backup({.tokens = 128, .prefix = 64, .pages = {0}}),
       {.tokens = 128, .prefix = 64, .pages = {1}}}};
  EXPECT_THAT(mirror.Reload(batch)->Wait(), IsOk());
  device.image.Take(Image(device.image), {.tokens = 128, .pages = {0}},
                    {.tokens = 128, .pages = {1}});
  EXPECT_TRUE(device.IsAsExpected());
}

INSTANTIATE_TEST_SUITE_P(Cpu, PoolTest, testing::Values(Memory::kHost));
INSTANTIATE_TEST_SUITE_P(Cuda, PoolTest, testing::Values(Memory::kDevice));

TEST(CudaMirror, ReloadsMoreThanItsRingHoldsFromSeveralRuns) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  // Rows of just under 32 KiB, and 12 MiB in a layer.
  const Model model = {.layers = 3, .attention = {{.layers = {0, 1, 2}, .latent_size = 8191}}};
  const Layout layout =
      *Layout::ForModel(model, {.page_size = 64, .pages = 14, .kv_dtype = DType::kFp32});
  Shadow device(layout, Memory::kDevice, 1);
  Mirror mirror = *Mirror::Create(device.pool, layout);
  std::optional<Snapshot> gap = *mirror.Backup({.tokens = 64, .pages = {0}});
  const Snapshot kept = *mirror.Backup({.tokens = 64, .pages = {0}});
  gap.reset();

  const Selection from = {.tokens = 400, .prefix = 3, .pages = {4, 0, 6, 2, 5, 1, 3}};
  const Selection to = {.tokens = 400, .prefix = 3, .pages = {9, 13, 7, 11, 8, 12, 10}};
  EXPECT_THAT(mirror.Reload({{{*mirror.Backup(from), to}}})->Wait(), IsOk());
  device.image.Take(Image(device.image), from, to);
  EXPECT_TRUE(device.IsAsExpected());
}

TEST(CudaMirror, LiesOnTheNumaNodeOfItsGpu) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  const int node = transport::PlaceOfGpu(0).numa_node;
  if (node < 0) GTEST_SKIP() << "this machine does not say which NUMA node has the GPU";
  const Layout layout = *Layout::ForModel(*Model::Load("demo-hybrid"));
  const Pool device = *Pool::Allocate(layout, Memory::kDevice);
  const Mirror mirror = *Mirror::Create(device, layout);
  for (const Buffers& buffers : {mirror.host().kv_buffers(), mirror.host().state_buffers()}) {
    for (size_t i = 0; i < buffers.data_ptrs.size(); ++i)
      EXPECT_TRUE(IsPlacedOnNode(buffers.data_ptrs[i], buffers.lengths[i], node));
  }
}

TEST(CudaMirror, ALayerIsThereLongBeforeTheLast) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  // 2 GiB, which keeps any bus busy for many milliseconds.
  const Layout layout =
      *Layout::ForModel(*Model::Load("demo-gqa"), {.page_size = 65536, .pages = 1});
  const Pool device = *Pool::Allocate(layout, Memory::kDevice);
  Mirror mirror = *Mirror::Create(device, layout);
  const Selection request = {.tokens = 65536, .pages = {0}};
  const Progress reload = *mirror.Reload({{{*mirror.Backup(request), request}}});
  EXPECT_THAT(reload.WaitLayer(0, nullptr), IsOk());
  CheckCuda(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(reload.Poll(), std::nullopt);
  EXPECT_THAT(reload.Wait(), IsOk());
}

TEST(CudaMirror, KeepsTheOrderOfStreamsWithoutBlocking) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  const Layout layout =
      *Layout::ForModel(TinyHybrid(), {.page_size = 4, .pages = 4, .state_slots = 2});
  Shadow device(layout, Memory::kDevice, 1);
  const Shadow prefill(layout, Memory::kDevice, 2);
  Shadow seen(layout, Memory::kDevice, 3);
  Mirror mirror = *Mirror::Create(device.pool, layout);
  const Selection from = {.tokens = 8, .pages = {0, 1}, .state_slot = 0};
  const Selection to = {.tokens = 8, .pages = {2, 3}, .state_slot = 1};

  std::array<Stream, 2> streams = {};
  for (Stream& stream : streams)
    CheckCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  std::promise<void> release;
  std::future<void> released = release.get_future();
  CheckCuda(cudaLaunchHostFunc(
      streams[0],
      [](void* future) { static_cast<std::future<void>*>(future)->wait_for(kPatience); },
      &released));
  EXPECT_THAT(Copy(prefill.pool, from, device.pool, from, {.stream = streams[0]}), IsOk());
  const Progress reload = *mirror.Reload({{{*mirror.Backup(from, streams[0]), to}}}, streams[1]);
  for (int layer = 0; layer < layout.layers; ++layer) {
    EXPECT_THAT(reload.WaitLayer(layer, streams[1]), IsOk());
    EXPECT_THAT(Copy(device.pool, to, seen.pool, to,
                     {.stream = streams[1], .first_layer = layer, .layer_count = 1}),
                IsOk());
  }
  std::this_thread::sleep_for(kGlance);
  EXPECT_EQ(reload.Poll(), std::nullopt);
  EXPECT_EQ(mirror.available("full"), 2);
  release.set_value();

  seen.image.Take(prefill.image, from, to);
  EXPECT_TRUE(seen.IsAsExpected());
  EXPECT_EQ(mirror.available("full"), 4);
  for (Stream stream : streams) CheckCuda(cudaStreamDestroy(stream));
}

}  // namespace
}  // namespace kvhaul::test
