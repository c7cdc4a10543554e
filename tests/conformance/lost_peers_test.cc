// Peers that are killed, frozen or slow to answer.
//
// A link that must work while a peer is frozen is used once before, since connecting NCCL may wait
// for the whole GPU.

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// An emulator or a sanitizer is not held to the promise.
seconds KillLimit(const Setting& setting) {
  return setting.rdma() || kSanitized ? kPatience : seconds(1);
}

TEST_P(Conformance, Case12And14And19AKilledSenderIsOutlivedAndFoundAgainAfterARestart) {
  Child& doomed = StartPrefill(RoomForLongRequest());
  Child& healthy = StartPrefill({});
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer doomed_peer = *decode.agent.Connect(doomed.address());
  const Peer healthy_peer = *decode.agent.Connect(healthy.address());
  const int mapped_pools = MappedPools();
  const Request elsewhere{1, 100};
  healthy.Do(Compute{elsewhere}, Store{});
  const Transfer unaffected = decode.Receive(healthy_peer, elsewhere);
  const Transfer waiting = decode.Receive(doomed_peer, {2, 20});
  const Transfer interrupted = Begin(doomed, decode, doomed_peer, {3, LongRequest()});

  doomed.Kill();
  ASSERT_THAT(EndWithin(KillLimit(setting_), interrupted), Is(Code::kDataLoss, "lost"));
  ASSERT_THAT(EndWithin(KillLimit(setting_), waiting), Is(Code::kDataLoss, "lost"));
  EXPECT_TRUE(Eventually([&] { return MappedPools() == mapped_pools; }));
  decode.cache->Fill(0x33);
  ShowOrderToSanitizer(healthy_peer);
  healthy.Do(Offer{elsewhere});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, unaffected, elsewhere));

  Child& restarted = StartPrefill({.page_size = 32}, {.listen = Text(doomed.address())});
  Move(restarted, decode, doomed_peer, {4, 100});
}

TEST_P(Conformance, Case12AKilledReceiverIsOutlived) {
  Child& prefill = StartPrefill(RoomForLongRequest());
  Child& doomed = StartDecodeChild(RoomForLongRequest(), prefill);
  Decode& healthy = StartDecode({});
  const Peer peer = *healthy.agent.Connect(prefill.address());
  const Request interrupted{1, LongRequest()};
  Begin(prefill, doomed, interrupted);

  doomed.Kill();
  const auto killed = std::chrono::steady_clock::now();
  EXPECT_THAT(prefill.Ask(AwaitEnd{interrupted}), Is(Code::kDataLoss, "lost"));
  EXPECT_LT(std::chrono::steady_clock::now() - killed, KillLimit(setting_));
  Move(prefill, healthy, peer, {2, 100});
  prefill.Do(Unregister{});  // Nothing waits for the dead to let go.
}

TEST_P(Conformance, Case4And14OneSourceRankIsKilledAndRejoins) {
  Child& leader = StartPrefill({.tp = 2});
  StartAgent options{.rank = 1, .leader = Text(leader.address())};
  Child& doomed = StartPrefill({.tp = 2}, options);
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(leader.address());
  const Request served_by_both{1, 100};
  const Request served_by_one{2, 100};
  doomed.Do(Offer{.request = served_by_both, .late_attachment = true});
  const std::vector receives = {Begin(leader, decode, peer, served_by_both),
                                Begin(leader, decode, peer, served_by_one)};
  leader.Do(Attach{served_by_both});
  // The link to rank 1 keeps order, so both receives have then reached it.
  const Request probe{3, 1};
  doomed.Do(Reject{probe, Text("a probe")});
  ASSERT_THAT(End(decode.Receive(peer, probe)), Is(Code::kAborted));

  doomed.Kill();
  for (const Transfer& receive : receives) {
    ASSERT_THAT(EndWithin(KillLimit(setting_), receive), Is(Code::kDataLoss, "rank 1"));
  }
  EXPECT_THAT(leader.Ask(AwaitEnd{served_by_one}), Is(Code::kDataLoss, "rank 1"));
  decode.cache->Fill(0x33);

  options.listen = Text(doomed.address());
  Child& restarted = StartPrefill({.tp = 2, .page_size = 32}, options);
  const Request next{4, 100};
  restarted.Do(Compute{next}, Store{}, Offer{next});
  Move(leader, decode, peer, next);
}

TEST_P(Conformance, Case13AFrozenSenderIsGivenUpAndStallsNoOther) {
  Child& frozen = StartPrefill(RoomForLongRequest());
  Child& healthy = StartPrefill({});
  Decode& decode = StartDecode(RoomForLongRequest(), {.silence_limit = kShortSilence});
  const Peer frozen_peer = *decode.agent.Connect(frozen.address());
  const Peer healthy_peer = *decode.agent.Connect(healthy.address());
  ASSERT_NO_FATAL_FAILURE(Move(healthy, decode, healthy_peer, {1, 100}));
  const Request elsewhere{2, 100};
  const Request moving{3, LongRequest()};
  healthy.Do(Compute{elsewhere}, Store{});
  const Transfer unaffected = decode.Receive(healthy_peer, elsewhere);
  const Transfer interrupted = Begin(frozen, decode, frozen_peer, moving);

  frozen.Freeze();
  ASSERT_THAT(End(interrupted), Is(Code::kDataLoss, "no sign of life"));
  decode.cache->Fill(0x33);
  ShowOrderToSanitizer(healthy_peer);
  healthy.Do(Offer{elsewhere});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, unaffected, elsewhere));

  frozen.Thaw();
  EXPECT_THAT(frozen.Ask(AwaitEnd{moving}), Is(Code::kDataLoss));
  Move(frozen, decode, frozen_peer, {4, 100});
}

class Scheduler : public Rig {
 protected:
  void SetUp() override { Use(HostSettings().front()); }
};

// A call that waited for the peer would return only when that had been given up.
TEST_F(Scheduler, NoCallOnTheRequestPathWaitsForAFrozenPeer) {
  Child& prefill = StartPrefill({.tokens = 512});
  Decode& decode = StartDecode({.tokens = 512});
  const Peer peer = *decode.agent.Connect(prefill.address());
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, peer, {1, 100}));
  const Request request{2, 100};
  prefill.Do(Compute{request}, Store{}, Offer{request});

  prefill.Freeze();
  const Transfer receive = decode.Receive(peer, request);
  decode.Receive(*decode.agent.Connect(prefill.address()), {3, 100}).Cancel();
  EXPECT_THAT(decode.agent.Release(peer, "unwanted"), IsOk());
  EXPECT_THAT(decode.agent.Reject("refused", "no room"), IsOk());
  const Transfer send = *decode.agent.Send(
      "onward", decode.cache->pool(), decode.cache->Select({1, 100}), {.late_attachment = true});
  EXPECT_THAT(send.SetAttachment("token"), IsOk());
  EXPECT_EQ(send.receiver_prefix(), std::nullopt);
  const Transfer parked =
      *decode.agent.Park(peer, "parked", decode.cache->pool(), {100}, {.streamed = true});
  Publisher publisher = *decode.agent.NewPublisher(decode.cache->pool());
  EXPECT_THAT(publisher.Begin({{{parked, decode.cache->Select({1, 100})}}}), IsOk());
  EXPECT_THAT(publisher.Publish(0), IsOk());
  EXPECT_THAT(decode.agent.Drain(), testing::Not(testing::Contains(receive)));
  EXPECT_EQ(receive.Poll(), std::nullopt);
  prefill.Thaw();
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
}

TEST_P(Conformance, Case13AFrozenReceiverIsGivenUpAndKeepsNoPool) {
  Child& prefill = StartPrefill(RoomForLongRequest(), {.silence_limit = kShortSilence});
  Child& frozen = StartDecodeChild(RoomForLongRequest(), prefill);
  const Request moving{1, LongRequest()};
  Begin(prefill, frozen, moving);

  frozen.Freeze();
  EXPECT_THAT(prefill.Ask(AwaitEnd{moving}), Is(Code::kDataLoss, "no sign of life"));
  prefill.Do(Unregister{}, Register{.backing = setting_.from});

  frozen.Thaw();
  EXPECT_THAT(frozen.Ask(AwaitEnd{moving}), Is(Code::kDataLoss));
  frozen.Do(Fill{0x33});
  Move(prefill, frozen, {2, 100});
}

TEST_P(Conformance, Case15APeerThatDoesNotAnswerIsTriedUntilTheDeadlineAndStallsNoOther) {
  Child& slow = StartPrefill({});
  Child& punctual = StartPrefill({});
  Decode& decode = StartDecode({});
  const Request request{1, 100};
  slow.Do(Compute{request}, Store{}, Offer{request});
  slow.Freeze();  // Its kernel still accepts connections.

  const Peer impatient = *decode.agent.Connect(slow.address(), {.timeout = milliseconds(100)});
  const Status refusal = End(decode.Receive(impatient, request));
  EXPECT_THAT(refusal, Is(Code::kUnavailable, slow.address()));
  EXPECT_EQ(refusal.remedy(), Remedy::kRetryLater);
  const Transfer same_attempt =
      decode.Receive(*decode.agent.Connect(slow.address(), {.timeout = kForEver}), request);
  ASSERT_NO_FATAL_FAILURE(
      Move(punctual, decode, *decode.agent.Connect(punctual.address()), {2, 100}));

  slow.Thaw();
  ASSERT_NO_FATAL_FAILURE(Finish(decode, same_attempt, request));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

using Defaults = Rig;

TEST_F(Defaults, Case13AFrozenPeerIsNoticedWithinTenSeconds) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({}, {.silence_limit = AgentOptions().silence_limit});
  const Transfer receive = Begin(prefill, decode, *decode.agent.Connect(prefill.address()), {1, 9});
  prefill.Freeze();
  EXPECT_THAT(EndWithin(seconds(10), receive), Is(Code::kDataLoss, "no sign of life"));
  prefill.Thaw();
}

}  // namespace
}  // namespace kvhaul::test
