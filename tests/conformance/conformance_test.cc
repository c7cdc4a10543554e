// What every path must do while nothing fails, between real processes.

#include <set>

#include "tests/conformance/rig.h"
#include "tests/support/held_stream.h"

namespace kvhaul::test {
namespace {

TEST_P(Conformance, MovesTheSelectedBytesAndNoOthers) {
  Child& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  Move(prefill, decode, *decode.agent.Connect(prefill.address()), {1, LongRequest()});
}

TEST_P(Conformance, Case8JoinsTwoRanksIntoOne) {
  const Request request{1, 333};
  Child& first = StartPrefill({.tp = 2});
  Child& second = StartPrefill({.tp = 2}, {.rank = 1, .leader = Text(first.address())});
  Decode& decode = StartDecode({.page_size = 64, .format = Text("page-head")});
  for (Child* rank : {&first, &second}) rank->Do(Compute{request}, Store{}, Offer{request});

  const Transfer receive = decode.Receive(*decode.agent.Connect(first.address()), request);
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
  EXPECT_TRUE(decode.cache->IsAsExpected());
  std::set<int> sources;
  for (const PathStats& path : receive.stats().paths) sources.insert(path.source_rank);
  EXPECT_THAT(sources, testing::ElementsAre(0, 1));
  for (Child* rank : {&first, &second}) rank->Do(AwaitEnd{request});
}

TEST_P(Conformance, Case8SplitsOneRankIntoTwo) {
  const Request request{1, 333};
  const Shape half{.tp = 2, .page_size = 5, .format = Text("page-first")};
  Child& prefill = StartPrefill({});
  prefill.Do(Compute{request}, Store{}, Offer{request});
  std::vector<Peer> peers;
  for (const int rank : {0, 1}) {
    Decode& decode = StartDecode(half, {.rank = rank});
    peers.push_back(*decode.agent.Connect(prefill.address()));
    const Transfer receive = decode.Receive(peers.back(), request);
    ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
    EXPECT_TRUE(decode.cache->IsAsExpected());
  }
  prefill.Do(AwaitEnd{request});
}

TEST_P(Conformance, EndsRequestsInTheOrderThatTheyBecomeReady) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request unsent{1, 100};
  const Request unattached{2, 50};
  const Request ready{3, 200};
  prefill.Do(Compute{unsent}, Compute{unattached}, Compute{ready}, Store{});
  prefill.Do(Offer{ready}, Offer{.request = unattached, .late_attachment = true});
  const Transfer first = decode.Receive(peer, unsent);
  const Transfer second = decode.Receive(peer, unattached);
  const Transfer third = decode.Receive(peer, ready);

  ASSERT_NO_FATAL_FAILURE(Finish(decode, third, ready));
  EXPECT_TRUE(decode.agent.Drain() == std::vector{third});
  prefill.Do(Offer{unsent});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, first, unsent));
  EXPECT_TRUE(decode.agent.Drain() == std::vector{first});
  prefill.Do(Attach{unattached});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, second, unattached));
  EXPECT_TRUE(decode.agent.Drain() == std::vector{second});

  EXPECT_TRUE(decode.cache->IsAsExpected());
  prefill.Do(AwaitEnd{unsent}, AwaitEnd{unattached}, AwaitEnd{ready});
}

class VmmPools : public Conformance {};

TEST_P(VmmPools, Case20Work) {
  for (Backing* backing : {&setting_.from, &setting_.to}) {
    if (*backing == Backing::kDevice) *backing = Backing::kOwnVmm;
  }
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  Move(prefill, decode, *decode.agent.Connect(prefill.address()), {1, 1000});
}

class SeveralNics : public Conformance {};

TEST_P(SeveralNics, ShareTheBytesOfOneRequest) {
  if (MostBytesByNic().size() != 2) GTEST_SKIP() << "this needs two RDMA devices";
  // UCX splits only a long message between devices.
  const Shape shape{.page_size = 2048, .tokens = 4096};
  const Request request{1, shape.tokens};
  Child& prefill = StartPrefill(shape);
  Decode& decode = StartDecode(shape);
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, *decode.agent.Connect(prefill.address()), request));
  EXPECT_THAT(MostBytesByNic(),
              testing::Each(testing::Gt(shape.OfRank(0).RequestBytes(request.tokens) / 3)));
}

// The first request loads the kernels and connects NCCL, either of which may wait for the whole
// GPU.
class StreamOrder : public Conformance {};

TEST_P(StreamOrder, Case6PagesAreReadOnlyAfterTheSendersStream) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, peer, {1, 200}));
  const Request fenced{2, 200};
  const Request free{3, 200};
  prefill.Do(Compute{free}, Store{}, Compute{fenced}, StoreOnHeldStream{});
  prefill.Do(Offer{.request = fenced, .after_held_stream = true}, Offer{free});
  const Transfer receive = decode.Receive(peer, fenced);

  ASSERT_NO_FATAL_FAILURE(Finish(decode, decode.Receive(peer, free), free));
  EXPECT_TRUE(KeepsRunning(receive));
  prefill.Do(AwaitEnd{free}, ReleaseStream{});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, fenced));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

TEST_P(StreamOrder, Case6PagesAreWrittenOnlyAfterTheReceiversStream) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, peer, {1, 200}));
  const Request fenced{2, 200};
  const Request free{3, 200};
  prefill.Do(Compute{fenced}, Compute{free}, Store{}, Offer{fenced}, Offer{free});
  decode.cache->Expect(free);
  // The stream's work will blank the pages of the fenced request.
  auto stream = std::make_unique<HeldStream>(*decode.cache);
  const Transfer receive = decode.Receive(peer, fenced, {.after = stream->get()});

  ASSERT_NO_FATAL_FAILURE(Finish(decode, decode.Receive(peer, free), free));
  EXPECT_TRUE(KeepsRunning(receive));
  stream.reset();
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, fenced));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

constexpr testing::PrintToStringParamName kByName;
INSTANTIATE_TEST_SUITE_P(Host, Conformance, testing::ValuesIn(HostSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Rdma, Conformance, testing::ValuesIn(RdmaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Rdma, SeveralNics, testing::ValuesIn(RdmaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, Conformance, testing::ValuesIn(CudaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, VmmPools, testing::ValuesIn(CudaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Host, StreamOrder, testing::ValuesIn(HostSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Rdma, StreamOrder, testing::ValuesIn(RdmaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, StreamOrder, testing::ValuesIn(CudaSettings()), kByName);

}  // namespace
}  // namespace kvhaul::test
