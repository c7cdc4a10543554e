// Sends that are published as prefill produces them.

#include <algorithm>
#include <array>

#include "tests/engine/agent/instance.h"
#include "tests/support/held_stream.h"

namespace kvhaul::test {
namespace {

using Clock = std::chrono::steady_clock;
using testing::Each;

constexpr Request kRequest{1, 100};
constexpr int kLayers = 4;

// The extents of a rank's cache that hold a layer's attention, or its state.
std::vector<size_t> ExtentsOf(const Cache& cache, int layer, bool state) {
  std::vector<size_t> extents;
  for (const Group& group : cache.pool().layout().groups) {
    for (const Field& field : group.fields) {
      for (const Plane& plane : field.planes) {
        if (group.state != state || plane.layer != layer) continue;
        extents.push_back(plane.buffer + (state ? cache.pool().kv_buffers().lengths.size() : 0));
      }
    }
  }
  return extents;
}

// A prefill rank whose pool holds nothing of a request until Compute has put it there.
class Engine {
 public:
  explicit Engine(Rank& rank)
      : rank_(rank), publisher_(*rank.agent.NewPublisher(rank.cache->pool())) {}

  Publisher& publisher() { return publisher_; }

  Transfer Send(const Request& request) {
    return *rank_.agent.Send(request.key(), rank_.cache->pool(), {.tokens = request.tokens},
                             {.streamed = true});
  }

  // Has only the pages that an engine would have allocated by then.
  Publisher::Entry Entry(const Transfer& send, const Request& request, int64_t tokens) {
    rank_.cache->Expect({request.id, tokens});
    Selection computed = rank_.cache->Select({request.id, tokens});
    if (tokens < request.tokens) computed.state_slot.reset();
    return {send, computed};
  }

  void Compute(int layer, bool with_state) {
    for (const bool state : {false, with_state}) {
      for (const size_t index : ExtentsOf(*rank_.cache, layer, state)) {
        const auto& [data, image] = rank_.cache->extents()[index];
        UpdateBytes(data, image.data(), image.size(), rank_.cache->on_device());
      }
    }
    ASSERT_THAT(publisher_.Publish(layer), IsOk());
  }

  void RunPass(const Transfer& send, const Request& request, int64_t tokens) {
    ASSERT_THAT(publisher_.Begin(std::array{Entry(send, request, tokens)}), IsOk());
    for (int layer = 0; layer < kLayers; ++layer) Compute(layer, tokens == request.tokens);
  }

 private:
  Rank& rank_;
  Publisher publisher_;
};

bool HoldsLayer(const Cache& cache, int layer) {
  for (const bool state : {false, true}) {
    for (const size_t index : ExtentsOf(cache, layer, state)) {
      const auto& [data, image] = cache.extents()[index];
      std::vector<char> actual(image.size());
      CopyBytes(actual.data(), data, actual.size(), cache.on_device());
      if (actual != image) return false;
    }
  }
  return true;
}

class Streaming : public testing::TestWithParam<Way> {
 protected:
  void SetUp() override {
    if (GetParam().backing != Backing::kHost && GpuCount() == 0) GTEST_SKIP() << "no GPU";
  }

  static Instance Make(const LayoutOptions& layout = {}) {
    return Instance(
        {.layout = layout, .agent = {.path = GetParam().path}, .backing = GetParam().backing});
  }
};

TEST_P(Streaming, ALayerLandsWhenItIsPublishedAndNoSooner) {
  Instance prefill = Make();
  Instance decode = Make({.page_size = 64});
  Engine engine(prefill[0]);
  const Transfer send = engine.Send(kRequest);
  const Transfer receive = decode->Receive(prefill[0], kRequest);
  ASSERT_THAT(engine.publisher().Begin(std::array{engine.Entry(send, kRequest, kRequest.tokens)}),
              IsOk());
  decode->cache->Expect(kRequest);
  for (int layer = 0; layer < kLayers; ++layer) {
    EXPECT_TRUE(KeepsRunning(receive));
    EXPECT_EQ(receive.landed_layers(), layer);
    engine.Compute(layer, true);
    ASSERT_THAT(receive.WaitLayer(layer), IsOk());
    EXPECT_TRUE(HoldsLayer(*decode->cache, layer)) << layer;
  }
  EXPECT_THAT(Ends({receive, send}), Each(IsOk()));
  EXPECT_TRUE(decode.IsUnchanged());
}

TEST_P(Streaming, ChunksBringTheirOwnPagesAndTheStateComesLast) {
  Instance prefill = Make();
  Instance decode = Make({.tp = 2, .page_size = 5, .format = "vllm-hnd"});
  Engine engine(prefill[0]);
  const Request with_prefix{kRequest.id, kRequest.tokens, 7};
  const Transfer send = engine.Send(kRequest);
  const Transfer early = decode[0].Receive(prefill[0], with_prefix);
  engine.RunPass(send, kRequest, 3);
  engine.RunPass(send, kRequest, 41);
  EXPECT_TRUE(KeepsRunning(early));
  const Transfer late = decode[1].Receive(prefill[0], with_prefix);
  engine.RunPass(send, kRequest, 99);
  EXPECT_TRUE(KeepsRunning(late));
  EXPECT_EQ(late.landed_layers(), 0);
  engine.RunPass(send, kRequest, 100);
  EXPECT_THAT(Ends({early, late, send}), Each(IsOk()));
  EXPECT_TRUE(decode.Gained(with_prefix));
}

TEST_P(Streaming, AChunkLandsBeforeTheNextIsComputed) {
  Instance prefill = Make();
  Instance decode = Make();
  Engine engine(prefill[0]);
  const Transfer send = engine.Send(kRequest);
  const Transfer receive = decode->Receive(prefill[0], kRequest);
  engine.RunPass(send, kRequest, 41);
  EXPECT_TRUE(Eventually([&] { return decode->cache->HasBegunToArrive(kRequest); }));
  engine.RunPass(send, kRequest, kRequest.tokens);
  EXPECT_THAT(Ends({receive, send}), Each(IsOk()));
  EXPECT_TRUE(decode.Gained(kRequest));
}

TEST_P(Streaming, OneCallPublishesAWholeBatch) {
  Instance prefill = Make();
  Instance decode = Make({.page_size = 64});
  Engine engine(prefill[0]);
  std::vector<Publisher::Entry> batch;
  std::vector<Transfer> receives;
  const std::array requests = {kRequest, Request{2, 1}, Request{3, 30}};
  for (const Request& request : requests) {
    batch.push_back(engine.Entry(engine.Send(request), request, request.tokens));
    receives.push_back(decode->Receive(prefill[0], request));
    decode->cache->Expect(request);
  }
  prefill->cache->Store();
  ASSERT_THAT(engine.publisher().Begin(batch), IsOk());
  ASSERT_THAT(engine.publisher().Publish(kLayers - 1), IsOk());
  EXPECT_THAT(Ends(receives), Each(IsOk()));
  EXPECT_TRUE(decode.IsUnchanged());
}

TEST_P(Streaming, ALayerIsWholeOnlyWhenEverySourceHasGivenIt) {
  Instance prefill = Make({.tp = 2});
  Instance decode = Make();
  Engine first(prefill[0]);
  Engine second(prefill[1]);
  const Transfer receive = decode->Receive(prefill[0], kRequest);
  first.RunPass(first.Send(kRequest), kRequest, kRequest.tokens);
  EXPECT_TRUE(KeepsRunning(receive));
  EXPECT_EQ(receive.landed_layers(), 0);
  second.RunPass(second.Send(kRequest), kRequest, kRequest.tokens);
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_EQ(receive.landed_layers(), kLayers);
  EXPECT_TRUE(decode.Gained(kRequest));
}

TEST_P(Streaming, CancellingOneOfABatchWakesItsWaiterAndSparesTheOther) {
  Instance prefill = Make();
  Instance decode = Make();
  Engine engine(prefill[0]);
  const Request doomed{2, 30};
  const std::array sends = {engine.Send(kRequest), engine.Send(doomed)};
  const std::array receives = {decode->Receive(prefill[0], kRequest),
                               decode->Receive(prefill[0], doomed)};
  ASSERT_THAT(engine.publisher().Begin(std::array{engine.Entry(sends[0], kRequest, 100),
                                                  engine.Entry(sends[1], doomed, 30)}),
              IsOk());
  sends[1].Cancel();
  EXPECT_THAT(receives[1].WaitLayer(0), Is(Code::kCancelled));
  for (int layer = 0; layer < kLayers; ++layer) engine.Compute(layer, true);
  EXPECT_THAT(End(receives[0]), IsOk());
  EXPECT_TRUE(decode.Gained(kRequest));
}

TEST_P(Streaming, APublisherOutlastsAPoolThatSleepsAndWakes) {
  Instance prefill = Make();
  Instance decode = Make();
  Engine engine(prefill[0]);
  const Layout layout = prefill->cache->pool().layout();
  prefill->cache.emplace(prefill->agent, layout, GetParam().backing);
  const Transfer receive = decode->Receive(prefill[0], kRequest);
  engine.RunPass(engine.Send(kRequest), kRequest, kRequest.tokens);
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_TRUE(decode.Gained(kRequest));
}

INSTANTIATE_TEST_SUITE_P(, Streaming,
                         testing::Values(Way{"HostMapped", Path::kMapped, Backing::kHost},
                                         Way{"HostStaged", Path::kStaged, Backing::kHost},
                                         Way{"CudaPinned", Path::kStaged, Backing::kPinned},
                                         Way{"CudaMapped", Path::kMapped, Backing::kDevice},
                                         Way{"CudaStaged", Path::kStaged, Backing::kDevice}),
                         testing::PrintToStringParamName());

TEST(Publishing, RefusesThe1024thPassThatIsNotPublished) {
  Instance prefill;
  Engine engine(prefill[0]);
  const std::array batch = {engine.Entry(engine.Send(kRequest), kRequest, 20)};
  for (int pass = 0; pass < 1023; ++pass) ASSERT_THAT(engine.publisher().Begin(batch), IsOk());
  EXPECT_THAT(engine.publisher().Begin(batch), Is(Code::kResourceExhausted, "1023 passes"));
}

TEST(Publishing, RefusesWhatWouldMisplaceBytes) {
  Instance prefill;
  Engine engine(prefill[0]);
  const auto begin = [&](const Transfer& send, const Selection& computed) {
    return engine.publisher().Begin(std::array{Publisher::Entry{send, computed}});
  };
  const Transfer send = engine.Send(kRequest);
  ASSERT_THAT(begin(send, {.tokens = 20, .pages = {4, 5}}), IsOk());
  EXPECT_THAT(begin(send, {.tokens = 40, .pages = {4, 9, 6}}),
              Is(Code::kInvalidArgument, "have changed"));
  EXPECT_THAT(begin(send, {.tokens = 40, .pages = {4, 5}}),
              Is(Code::kInvalidArgument, "too short"));
  EXPECT_THAT(begin(send, {.tokens = 19, .pages = {4, 5}}),
              Is(Code::kInvalidArgument, "20 and 100"));
  EXPECT_THAT(begin(send, {.tokens = 100, .pages = {4, 5, 6, 7, 8, 9, 10}}),
              Is(Code::kInvalidArgument, "no state slot"));
  EXPECT_THAT(begin(prefill->Send({2, 10}), {}), Is(Code::kInvalidArgument, "not a streamed send"));
  const Publisher::Entry entry{send, {.tokens = 20, .pages = {4, 5}}};
  EXPECT_THAT(engine.publisher().Begin(std::array{entry, entry}),
              Is(Code::kInvalidArgument, "twice"));
  EXPECT_THAT(engine.publisher().Publish(kLayers), Is(Code::kInvalidArgument, "layer 4"));
  int unused = 0;
  const auto stream = reinterpret_cast<Stream>(&unused);
  EXPECT_THAT(engine.publisher().Begin({}, stream), Is(Code::kInvalidArgument, "plain host"));
  EXPECT_THAT(engine.publisher().Publish(0, stream), Is(Code::kInvalidArgument, "plain host"));
  const Pool draft =
      *prefill->agent.Allocate(prefill->cache->pool().layout(), Memory::kHost, {.name = "draft"});
  EXPECT_THAT(begin(*prefill->agent.Send("draft", draft, {.tokens = 1}, {.streamed = true}), {}),
              Is(Code::kInvalidArgument, "its pool differs"));
  EXPECT_THAT(send.WaitLayer(0), Is(Code::kInvalidArgument, "for a receive"));
  for (const Selection& early :
       {Selection{.tokens = 1, .pages = {0}}, Selection{.tokens = 1, .state_slot = 0},
        Selection{.tokens = 1, .group_pages = {{"full", {0}}}}}) {
    EXPECT_THAT(
        prefill->agent.Send("early", prefill->cache->pool(), early, {.streamed = true}).status(),
        Is(Code::kInvalidArgument, "Publisher::Begin"));
  }
}

using Interval = std::pair<Clock::time_point, Clock::time_point>;

// Publishes three large requests and then a small one. Each ended somewhere within its interval.
std::vector<Interval> EndsOfAMixedBatch() {
  Agent prefill = *Agent::Create({.path = Path::kStaged, .threads = 1});
  Agent decode = *Agent::Create({.path = Path::kStaged, .threads = 1});
  const Layout layout =
      *Layout::ForModel(*Model::Load("demo-gqa"), {.page_size = 1024, .pages = 4});
  const Pool source = *prefill.Allocate(layout, Memory::kHost);
  const Pool destination = *decode.Allocate(layout, Memory::kHost);
  const Peer peer = *decode.Connect(prefill.address());
  std::vector<Publisher::Entry> batch;
  std::vector<Transfer> receives;
  std::vector<Interval> intervals;
  for (int32_t page = 0; page < 4; ++page) {
    const Selection pages{.tokens = page < 3 ? 1024 : 1, .pages = {page}};
    const std::string key = std::to_string(page);
    batch.push_back(
        {*prefill.Send(key, source, {.tokens = pages.tokens}, {.streamed = true}), pages});
    const Clock::time_point before = Clock::now();
    receives.push_back(*decode.Receive(peer, key, destination, pages));
    intervals.emplace_back(before, Clock::now());
  }
  EXPECT_TRUE(Eventually([&] { return batch.back().send.receiver_prefix().has_value(); }));
  Publisher publisher = *prefill.NewPublisher(source);
  EXPECT_THAT(publisher.Begin(batch), IsOk());
  EXPECT_THAT(publisher.Publish(layout.layers - 1), IsOk());
  EXPECT_THAT(Ends(receives), Each(IsOk()));
  for (size_t i = 0; i < receives.size(); ++i) {
    intervals[i].first += receives[i].stats().elapsed;
    intervals[i].second += receives[i].stats().elapsed;
  }
  return intervals;
}

TEST(Publishing, ASmallRequestOvertakesLargeOnes) {
  const auto overlap = [](const Interval& a, const Interval& b) {
    return a.first <= b.second && b.first <= a.second;
  };
  // A thread that is preempted between two readings of the clock shows no order at all.
  std::vector<Interval> ends;
  for (int attempt = 0; attempt < 5; ++attempt) {
    ends = EndsOfAMixedBatch();
    if (!overlap(ends[3], ends[0]) && !overlap(ends[0], ends[2])) break;
  }
  EXPECT_LT(ends[3].second, ends[0].first);
  EXPECT_LT(ends[0].second, ends[2].first);
}

TEST(CudaPublishing, OneGraphServesEachBatchInStreamOrder) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  Instance prefill({.backing = Backing::kDevice});
  Instance decode({.backing = Backing::kDevice});
  Engine engine(prefill[0]);
  cudaStream_t capture = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t forward = nullptr;
  CheckCuda(cudaStreamCreate(&capture));
  CheckCuda(cudaStreamBeginCapture(capture, cudaStreamCaptureModeGlobal));
  EXPECT_THAT(engine.publisher().Begin({}, capture), Is(Code::kInvalidArgument, "captured"));
  for (int layer = 0; layer < kLayers; ++layer)
    EXPECT_THAT(engine.publisher().Publish(layer, capture), IsOk());
  CheckCuda(cudaStreamEndCapture(capture, &graph));
  CheckCuda(cudaGraphInstantiate(&forward, graph, 0));

  for (const Request& request : {kRequest, Request{2, 333}}) {
    const Transfer send = engine.Send(request);
    const Transfer receive = decode->Receive(prefill[0], request);
    // As an engine's warm-up would, with no Begin.
    CheckCuda(cudaGraphLaunch(forward, capture));
    CheckCuda(cudaStreamSynchronize(capture));
    const Publisher::Entry entry = engine.Entry(send, request, request.tokens);
    {
      const HeldStream stream(*prefill->cache);
      ASSERT_THAT(engine.publisher().Begin(std::array{entry}, stream.get()), IsOk());
      CheckCuda(cudaGraphLaunch(forward, stream.get()));
      EXPECT_TRUE(KeepsRunning(receive));
      EXPECT_EQ(receive.landed_layers(), 0);
    }
    EXPECT_THAT(Ends({receive, send}), Each(IsOk()));
    EXPECT_TRUE(decode.Gained(request));
  }
  CheckCuda(cudaGraphExecDestroy(forward));
  CheckCuda(cudaGraphDestroy(graph));
  CheckCuda(cudaStreamDestroy(capture));
}

}  // namespace
}  // namespace kvhaul::test
