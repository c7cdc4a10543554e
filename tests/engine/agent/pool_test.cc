// Registering pools, using several, and destroying things that are in use.

#include <nlohmann/json.hpp>

#include "tests/engine/agent/instance.h"
#include "tests/support/held_stream.h"

namespace kvhaul::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Request kRequest{1, 100};
constexpr Request kOther{2, 50};

Layout HalfOfTheModel() {
  return *Layout::ForModel(TinyHybrid(), {.tp = 2, .rank = 1, .pages = 10, .state_slots = 3});
}

// 32 TiB.
Layout TooLarge() {
  const Model model{.layers = 1, .attention = {{.layers = {0}, .latent_size = 1 << 20}}};
  return *Layout::ForModel(model, {.pages = 1 << 20});
}

TEST(Register, ReportsItsDescriptorsBack) {
  // A page of keys or values is 16 slots of 2 heads. A state slot has 64 channels of 3 steps of
  // convolution, or 2 heads of SSM. Buffers may be longer than they need to be.
  Buffers kv{.lengths = {40960, 40960, 40960, 50000}, .item_sizes = {4096, 4096, 4096, 4096}};
  Buffers state{.lengths = {1152, 1152, 12288, 12288}, .item_sizes = {384, 384, 4096, 4096}};
  std::vector<std::vector<char>> tensors;
  for (Buffers* buffers : {&kv, &state}) {
    for (const size_t length : buffers->lengths) {
      buffers->data_ptrs.push_back(tensors.emplace_back(length).data());
    }
  }
  Agent agent = *Agent::Create();
  const Result<Pool> pool = agent.Register(HalfOfTheModel(), kv, state);
  ASSERT_THAT(pool.status(), IsOk());
  EXPECT_EQ(pool->layout(), HalfOfTheModel());
  EXPECT_EQ(pool->kv_buffers(), kv);
  EXPECT_EQ(pool->state_buffers(), state);
  EXPECT_THAT(pool->state_shard_dims(), ElementsAre(64, 64, 2, 2));
  EXPECT_EQ(*pool->memory(), Memory::kHost);
  EXPECT_THAT(pool->memory("draft").status(), Is(Code::kInvalidArgument, "no group", "draft"));
}

TEST(Register, RefusesDescriptorsThatDoNotFitTheLayout) {
  Agent agent = *Agent::Create();
  const Pool pool = *agent.Allocate(HalfOfTheModel(), Memory::kHost);
  const auto with = [&](auto damage) {
    Buffers kv = pool.kv_buffers();
    damage(kv);
    return agent.Register(pool.layout(), kv, pool.state_buffers()).status();
  };
  EXPECT_THAT(with([](Buffers& kv) { kv.lengths.pop_back(); }),
              Is(Code::kInvalidArgument, "4 KV buffers", "3 lengths"));
  EXPECT_THAT(with([](Buffers& kv) { kv.data_ptrs[1] = nullptr; }),
              Is(Code::kInvalidArgument, "KV buffer 1 is null"));
  EXPECT_THAT(with([](Buffers& kv) { kv.item_sizes[3] = 256; }),
              Is(Code::kInvalidArgument, "KV buffer 3 has items of 256 bytes", "4096"));
  EXPECT_THAT(with([](Buffers& kv) { kv.data_ptrs[2] = kv.data_ptrs[0]; }),
              Is(Code::kInvalidArgument, "same address"));
}

TEST(Allocate, RefusesWhatDoesNotFitInMemory) {
  Instance prefill;
  Instance decode;
  EXPECT_THAT(decode->agent.Allocate(TooLarge(), Memory::kHost).status(),
              Is(Code::kResourceExhausted, "35184372088832 bytes do not fit in host memory"));
  Move(prefill, decode, kRequest);
}

TEST(Reports, DescribeThePool) {
  Agent agent = *Agent::Create();
  const Pool pool = *agent.Allocate(HalfOfTheModel(), Memory::kHost, {.name = "draft"});
  EXPECT_THAT(pool.ToString(),
              AllOf(HasSubstr(R"(pool "draft", model "tiny-hybrid", 4 layers: 1024 B a token)"),
                    HasSubstr("layer-first, 10 pages of 16, layers 1,3, in host memory"),
                    HasSubstr("[page 10, slot 16, head 2:4 of 4, channel 64]")));
  auto report = nlohmann::json::parse(pool.ToJson());
  EXPECT_EQ(report["name"], "draft");
  EXPECT_EQ(report["bytes_per_token"], 1024);
  EXPECT_EQ(report["state_bytes"], 2 * (384 + 4096));
  EXPECT_EQ(report["groups"][0]["memory"], "host");
  EXPECT_EQ(report["groups"][0]["fields"][0]["shape"].dump(), "[2,64]");
  EXPECT_EQ(report["groups"][1]["kind"], "state");
  EXPECT_EQ(report["groups"][1]["layers"].dump(), "[0,2]");
}

Transfer SendFrom(Cache& cache, Agent& agent, const Request& request) {
  cache.Expect(request);
  cache.Store();
  return *agent.Send(request.key(), cache.pool(), cache.Select(request));
}

TEST(SeveralPools, AreMatchedByName) {
  Instance prefill;
  Instance decode;
  const Model model{.name = "draft", .layers = 1, .attention = {{.layers = {0}, .latent_size = 8}}};
  Cache from(prefill->agent, *Layout::ForModel(model, {.pages = 8}), Backing::kHost, {"draft"});
  Cache to(decode->agent, *Layout::ForModel(model, {.pages = 9}), Backing::kHost, {"draft"});
  const Transfer send = SendFrom(from, prefill->agent, kOther);
  const Transfer receive = *decode->agent.Receive(decode->PeerAt(prefill[0]), kOther.key(),
                                                  to.pool(), to.Select(kOther));
  Move(prefill, decode, kRequest);
  EXPECT_THAT(Ends({send, receive}), Each(IsOk()));
  to.Expect(kOther);
  EXPECT_TRUE(to.IsAsExpected());
}

TEST(SeveralPools, TiersOfOneCacheMayDifferInFormat) {
  Instance prefill;
  Instance decode;
  Cache tier(
      prefill->agent,
      *Layout::ForModel(TinyHybrid(), {.page_size = 64, .pages = 3, .format = "page-first"}));
  const Transfer send = SendFrom(tier, prefill->agent, kOther);
  EXPECT_THAT(Ends({send, decode->Receive(prefill[0], kOther)}), Each(IsOk()));
  EXPECT_TRUE(decode.Gained(kOther));
  Move(prefill, decode, kRequest);
}

TEST(SeveralPools, AnotherAgentsHandlesAreRefused) {
  Instance prefill;
  Instance decode;
  const Selection selection = decode->cache->Select(kRequest);
  const Peer& peer = decode->PeerAt(prefill[0]);
  EXPECT_THAT(prefill->agent.Send("key", decode->cache->pool(), selection).status(),
              Is(Code::kInvalidArgument, "the pool does not belong to this agent"));
  EXPECT_THAT(prefill->agent.Release(peer, "key"),
              Is(Code::kInvalidArgument, "the peer does not belong to this agent"));
}

// One receive has begun to arrive and cannot end, and another waits for its send.
class InFlight : public testing::TestWithParam<Path> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(Eventually([&] { return decode_->cache->HasBegunToArrive(request_); }));
  }

  static void Destroy(Agent& agent) { const Agent doomed = std::move(agent); }

  Request request_{1, 900};
  Instance prefill_{{.agent = {.path = GetParam()}}};
  Instance decode_{{.agent = {.path = GetParam()}}};
  Transfer send_ = prefill_->Send(request_, {.late_attachment = true});
  Transfer waiting_ = decode_->Receive(prefill_[0], kOther);
  Transfer receive_ = decode_->Receive(prefill_[0], request_);
};

TEST_P(InFlight, TheSendersPoolIsDestroyed) {
  prefill_->cache.reset();
  EXPECT_THAT(Ends({send_, receive_}), Each(Is(Code::kCancelled, "pool was unregistered")));
  EXPECT_TRUE(KeepsRunning(waiting_));
}

TEST_P(InFlight, TheReceiversPoolIsDestroyed) {
  decode_->cache.reset();
  EXPECT_THAT(Ends({send_, receive_, waiting_}),
              Each(Is(Code::kCancelled, "pool was unregistered")));
}

TEST_P(InFlight, TheSendersAgentIsDestroyed) {
  Destroy(prefill_->agent);
  EXPECT_THAT(send_.Poll(), testing::Optional(Is(Code::kCancelled, "shut down")));
  EXPECT_THAT(Ends({receive_, waiting_}),
              Each(testing::AnyOf(Is(Code::kCancelled), Is(Code::kDataLoss))));
  EXPECT_THAT(send_.SetAttachment(""), Is(Code::kCancelled, "shut down"));
}

TEST_P(InFlight, TheReceiversAgentIsDestroyedAndItsHandlesOutliveIt) {
  const Peer peer = decode_->PeerAt(prefill_[0]);
  Destroy(decode_->agent);
  for (const Transfer& receive : {receive_, waiting_}) {
    EXPECT_THAT(receive.Poll(), testing::Optional(Is(Code::kCancelled, "shut down")));
    receive.Cancel();
  }
  decode_->cache->Fill(0x33);
  EXPECT_THAT(End(send_), testing::AnyOf(Is(Code::kCancelled), Is(Code::kDataLoss)));
  EXPECT_THAT(peer.Wait(), Is(Code::kCancelled, "shut down"));
  EXPECT_EQ(peer.address(), prefill_->agent.address());
  EXPECT_TRUE(decode_.IsUnchanged());
}

INSTANTIATE_TEST_SUITE_P(Case19, InFlight, testing::Values(Path::kMapped, Path::kStaged),
                         testing::PrintToStringParamName());

class CudaPools : public testing::Test {
 protected:
  void SetUp() override {
    if (GpuCount() == 0) GTEST_SKIP() << "there is no GPU";
  }
};

TEST_F(CudaPools, AreRecognised) {
  Agent agent = *Agent::Create();
  for (const Memory memory : {Memory::kHost, Memory::kPinned, Memory::kDevice}) {
    const Pool pool = *agent.Allocate(HalfOfTheModel(), memory);
    const Pool again = *agent.Register(pool.layout(), pool.kv_buffers(), pool.state_buffers());
    EXPECT_EQ(*again.memory("full"), memory);
    EXPECT_EQ(*again.memory("state"), memory);
  }
}

TEST_F(CudaPools, MoveBetweenAnyTwoKindsOfMemory) {
  for (const Backing from : {Backing::kHost, Backing::kPinned, Backing::kOwnDevice}) {
    Instance prefill({.backing = from});
    for (const Backing to : {Backing::kHost, Backing::kPinned, Backing::kDevice}) {
      SCOPED_TRACE(testing::PrintToString(std::pair(static_cast<int>(from), static_cast<int>(to))));
      Instance decode({.layout = {.page_size = 24, .format = "vllm-hnd"}, .backing = to});
      Move(prefill, decode, {1, 100, 37});
    }
  }
}

TEST_F(CudaPools, OneThatDoesNotFitLeavesTheGpuUsable) {
  Instance prefill({.backing = Backing::kDevice});
  Instance decode({.backing = Backing::kDevice});
  EXPECT_THAT(decode->agent.Allocate(TooLarge(), Memory::kDevice).status(),
              Is(Code::kResourceExhausted, "35184372088832 bytes"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  const std::vector<Transfer> receives = Move(prefill, decode, kRequest);
  EXPECT_THAT(receives[0].stats().paths, ElementsAre(Took(Path::kMapped, "local")));
}

TEST_F(CudaPools, AReceiveIsCancelledWithoutWaitingForItsStream) {
  Instance prefill({.backing = Backing::kDevice});
  Instance decode({.backing = Backing::kDevice});
  const Transfer send = prefill->Send(kRequest);
  const HeldStream stream(*decode->cache);
  const Transfer receive = decode->Receive(prefill[0], kRequest, {.after = stream.get()});
  EXPECT_TRUE(KeepsRunning(receive));
  receive.Cancel();
  EXPECT_THAT(Ends({receive, send}), Each(Is(Code::kCancelled)));
  EXPECT_EQ(cudaStreamQuery(stream.get()), cudaErrorNotReady);
  EXPECT_TRUE(decode.IsUnchanged());
}

TEST(PoolNames, ASendFromAPoolOfAnotherNameIsRefused) {
  Instance prefill;
  Instance decode;
  Cache draft(prefill->agent, prefill->cache->pool().layout(), Backing::kHost, {.name = "draft"});
  const Request request{1, 10};
  const Transfer send = *prefill->agent.Send(request.key(), draft.pool(), draft.Select(request));
  EXPECT_THAT(Ends({decode->Receive(prefill[0], request), send}),
              testing::Each(Is(Code::kFailedPrecondition, "\"draft\" at the source", "\"kv\"")));
  EXPECT_TRUE(decode.IsUnchanged());
}

}  // namespace
}  // namespace kvhaul::test
