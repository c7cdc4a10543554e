// What every path must do, between real processes.

#include <fstream>
#include <random>
#include <set>

#include "tests/conformance/rig.h"
#include "tests/support/held_stream.h"

namespace kvhaul::test {
namespace {

using testing::AnyOf;

class Conformance : public Rig, public testing::WithParamInterface<Setting> {
 protected:
  void SetUp() override { Use(GetParam()); }

  // Several chunks, with a last page that is partly filled. Emulated RDMA is slow.
  int64_t LongRequest() const { return setting_.rdma() ? 1501 : 17001; }
  Shape RoomForLongRequest() const { return {.tokens = LongRequest() + 512}; }
};

TEST_P(Conformance, MovesTheSelectedBytesAndNoOthers) {
  Prefill& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  Move(prefill, decode, *decode.agent.Connect(prefill.address()), {1, LongRequest()});
}

TEST_P(Conformance, JoinsTwoRanksIntoOne) {
  const Request request{1, 333};
  Prefill& first = StartPrefill({.tp = 2});
  Prefill& second = StartPrefill({.tp = 2}, {.rank = 1, .leader = Text(first.address())});
  Decode& decode = StartDecode({.page_size = 64, .format = Text("page-head")});
  for (Prefill* rank : {&first, &second}) rank->Do(Compute{request}, Store{}, Offer{request});

  const Transfer receive = decode.Receive(*decode.agent.Connect(first.address()), request);
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
  EXPECT_TRUE(decode.cache->IsAsExpected());
  std::set<int> sources;
  for (const PathStats& path : receive.stats().paths) sources.insert(path.source_rank);
  EXPECT_THAT(sources, testing::ElementsAre(0, 1));
  for (Prefill* rank : {&first, &second}) rank->Do(AwaitEnd{request});
}

TEST_P(Conformance, SplitsOneRankIntoTwo) {
  const Request request{1, 333};
  const Shape half{.tp = 2, .page_size = 5, .format = Text("page-first")};
  Prefill& prefill = StartPrefill({});
  prefill.Do(Compute{request}, Store{}, Offer{request});
  std::vector<Peer> peers;
  for (const int rank : {0, 1}) {
    Decode& decode = StartDecode(half, rank);
    peers.push_back(*decode.agent.Connect(prefill.address()));
    const Transfer receive = decode.Receive(peers.back(), request);
    ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
    EXPECT_TRUE(decode.cache->IsAsExpected());
  }
  prefill.Do(AwaitEnd{request});
}

TEST_P(Conformance, EndsRequestsInTheOrderThatTheyBecomeReady) {
  Prefill& prefill = StartPrefill({});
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

TEST_P(Conformance, NoByteLandsAfterACancelledReceiveHasEnded) {
  Prefill& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer peer = *decode.agent.Connect(prefill.address());
  // With its attachment withheld, the receive cannot end before it is cancelled.
  const Request request{1, LongRequest()};
  prefill.Do(Compute{request}, Store{}, Offer{.request = request, .late_attachment = true});
  const Transfer receive = decode.Receive(peer, request);
  ASSERT_TRUE(Eventually([&] { return decode.cache->HasBegunToArrive(request); }));

  prefill.Freeze();
  receive.Cancel();
  ASSERT_THAT(End(receive), Is(Code::kCancelled));
  decode.cache->Fill(0x33);
  prefill.Thaw();

  // To end reads that make no progress, the receiver may have closed the link.
  EXPECT_THAT(prefill.Ask(AwaitEnd{request}), AnyOf(Is(Code::kCancelled), Is(Code::kDataLoss)));
  Move(prefill, decode, peer, {2, 100});  // Behind whatever was still on its way.
}

TEST_P(Conformance, NeverSucceedsWithPagesThatTheSenderHasReused) {
  const Shape shape{.tokens = 2 * LongRequest() + 512};
  Prefill& prefill = StartPrefill(shape);
  Decode& decode = StartDecode(shape);
  const Peer peer = *decode.agent.Connect(prefill.address());
  // The first cancel is sure to come before the end. The second races it.
  for (const bool withheld : {true, false}) {
    const Request request{withheld ? 1 : 2, LongRequest()};
    prefill.Do(Compute{request}, Store{}, Offer{.request = request, .late_attachment = withheld});
    const Transfer receive = decode.Receive(peer, request);
    ASSERT_TRUE(Eventually([&] { return decode.cache->HasBegunToArrive(request); }));

    const Status sent = prefill.Ask(CancelAndOverwrite{request});
    if (sent.ok() && !withheld) {
      ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
      EXPECT_TRUE(decode.cache->IsAsExpected());
    } else {
      EXPECT_THAT(sent, Is(Code::kCancelled));
      ASSERT_THAT(End(receive), Is(Code::kCancelled, "the send was cancelled"));
    }
    decode.cache->Fill(0x33);
  }
  Move(prefill, decode, peer, {3, 100});
}

TEST_P(Conformance, OutlivesAKilledPeerAndFindsItAgainAfterARestart) {
  Prefill& doomed = StartPrefill(RoomForLongRequest());
  Prefill& healthy = StartPrefill({});
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer doomed_peer = *decode.agent.Connect(doomed.address());
  const Peer healthy_peer = *decode.agent.Connect(healthy.address());
  const Request unsent{1, 20};
  const Request moving{2, LongRequest()};
  const Request elsewhere{3, 100};
  healthy.Do(Compute{elsewhere}, Store{});
  doomed.Do(Compute{moving}, Store{}, Offer{.request = moving, .late_attachment = true});
  const Transfer unaffected = decode.Receive(healthy_peer, elsewhere);
  const Transfer waiting = decode.Receive(doomed_peer, unsent);
  const Transfer interrupted = decode.Receive(doomed_peer, moving);
  ASSERT_TRUE(Eventually([&] { return decode.cache->HasBegunToArrive(moving); }));

  doomed.Kill();
  ASSERT_THAT(End(interrupted), Is(Code::kDataLoss));
  ASSERT_THAT(End(waiting), Is(Code::kDataLoss));
  decode.cache->Fill(0x33);
  healthy.Do(Offer{elsewhere});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, unaffected, elsewhere));

  Prefill& restarted = StartPrefill({.page_size = 32}, {.listen = Text(doomed.address())});
  Move(restarted, decode, doomed_peer, {4, 100});
}

TEST_P(Conformance, MovesHundredsOfRequestsAtOnce) {
  constexpr int kCount = 200;
  std::mt19937 random(1);
  std::vector<Request> requests;
  Shape shape{.tokens = 0, .requests = kCount};
  for (int id = 0; id < kCount; ++id) {
    const int64_t longest = LongRequest() / (id % 40 == 0 ? 4 : 100);
    requests.push_back({id, std::uniform_int_distribution<int64_t>(1, longest)(random)});
    shape.tokens += requests.back().tokens;
  }
  Prefill& prefill = StartPrefill(shape);
  Decode& decode = StartDecode(shape);
  const Peer peer = *decode.agent.Connect(prefill.address());
  for (const Request& request : requests) prefill.Do(Compute{request});
  prefill.Do(Store{});

  // Half wait for their receive, and half for their send.
  for (int id = 0; id < kCount; id += 2) prefill.Do(Offer{requests[id]});
  std::vector<Transfer> receives;
  receives.reserve(kCount);
  for (const Request& request : requests) receives.push_back(decode.Receive(peer, request));
  for (int id = kCount - 1; id > 0; id -= 2) prefill.Do(Offer{requests[id]});

  for (const Request& request : requests) {
    ASSERT_NO_FATAL_FAILURE(Finish(decode, receives[request.id], request));
    prefill.Do(AwaitEnd{request});
  }
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

int SharedMemoryMappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find("memfd:kvhaul") != std::string::npos ? 1 : 0;
  }
  return count;
}

TEST_P(Conformance, PoolsAreUnregisteredAndRegisteredAgain) {
  Prefill& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request interrupted{1, 100};
  prefill.Do(Compute{interrupted}, Store{}, Offer{.request = interrupted, .late_attachment = true});
  const Transfer receive = decode.Receive(peer, interrupted);
  ASSERT_TRUE(Eventually([&] { return decode.cache->HasBegunToArrive(interrupted); }));
  const int mappings = SharedMemoryMappings();

  prefill.Do(Unregister{});
  EXPECT_THAT(prefill.Ask(AwaitEnd{interrupted}), Is(Code::kCancelled, "unregistered"));
  ASSERT_THAT(End(receive), Is(Code::kCancelled, "unregistered"));
  if (setting_.path == Path::kMapped && setting_.wire == "shm") {
    EXPECT_TRUE(Eventually([&] { return SharedMemoryMappings() < mappings; }));
  }
  decode.cache->Fill(0x33);
  prefill.Do(Register{.shape = {.page_size = 32}, .backing = setting_.from});
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, peer, {2, 200}));

  decode.cache.emplace(decode.agent, Shape{.page_size = 8}.OfRank(0), setting_.to);
  Move(prefill, decode, peer, {3, 300});
}

// The first request loads the kernels and connects NCCL, either of which may wait for the whole
// GPU.
class StreamOrder : public Conformance {};

TEST_P(StreamOrder, PagesAreReadOnlyAfterTheSendersStream) {
  Prefill& prefill = StartPrefill({});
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
  prefill.Do(ReleaseStream{});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, fenced));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

TEST_P(StreamOrder, PagesAreWrittenOnlyAfterTheReceiversStream) {
  Prefill& prefill = StartPrefill({});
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

using enum Backing;
using enum Path;

std::vector<Setting> HostSettings() {
  return {{"MappedShm", kMapped, "shm"},
          {"StagedShm", kStaged, "shm"},
          {"StagedTcp", kStaged, "tcp", kHost, kHost, "tcp", 3}};
}

std::vector<Setting> RdmaSettings() {
  return {{"Direct", kDirect, "rdma", kHost, kHost, kVerbsOnly},
          {"Staged", kStaged, "rdma", kHost, kHost, kVerbsOnly}};
}

std::vector<Setting> CudaSettings() {
  return {{"MappedIpc", kMapped, "cuda_ipc", kDevice, kDevice},
          {"StagedIpc", kStaged, "cuda_ipc", kDevice, kDevice},
          {"StagedTcp", kStaged, "tcp", kDevice, kDevice, "tcp", 3},
          {"Nccl", kNccl, "nccl", kDevice, kDevice},
          {"StagedToHost", kStaged, "shm", kDevice, kHost},
          {"MappedFromHost", kMapped, "shm", kHost, kDevice}};
}

constexpr testing::PrintToStringParamName kByName;
INSTANTIATE_TEST_SUITE_P(Host, Conformance, testing::ValuesIn(HostSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Rdma, Conformance, testing::ValuesIn(RdmaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, Conformance, testing::ValuesIn(CudaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, StreamOrder, testing::ValuesIn(CudaSettings()), kByName);

}  // namespace
}  // namespace kvhaul::test
