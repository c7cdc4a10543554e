// Requests and pools that one side gives up, while both stay alive.

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;
using testing::AnyOf;

TEST_P(Conformance, Case1NoByteLandsAfterACancelledReceiveHasEnded) {
  Child& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request request{1, LongRequest()};
  const Transfer receive = Begin(prefill, decode, peer, request);

  prefill.Freeze();
  receive.Cancel();
  ASSERT_THAT(End(receive), Is(Code::kCancelled));
  decode.cache->Fill(0x33);
  prefill.Thaw();

  // To end reads that make no progress, the receiver may have closed the link.
  EXPECT_THAT(prefill.Ask(AwaitEnd{request}), AnyOf(Is(Code::kCancelled), Is(Code::kDataLoss)));
  Move(prefill, decode, peer, {2, 100});  // Behind whatever was still on its way.
}

TEST_P(Conformance, Case2NeverSucceedsWithPagesThatTheSenderHasReused) {
  const Shape shape{.tokens = 2 * LongRequest() + 512};
  Child& prefill = StartPrefill(shape);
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

TEST_P(Conformance, Case3ARejectionReachesReceivesThatWaitOrRead) {
  Child& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request unsent{1, 20};
  const Request moving{2, LongRequest()};
  const Transfer waiting = decode.Receive(peer, unsent);
  const Transfer reading = Begin(prefill, decode, peer, moving);

  prefill.Do(Reject{moving, Text("preempted")}, Reject{unsent, Text("the prompt is too long")});
  ASSERT_THAT(End(reading), Is(Code::kAborted, "preempted"));
  ASSERT_THAT(End(waiting), Is(Code::kAborted, "the prompt is too long"));
  decode.cache->Fill(0x33);
  EXPECT_THAT(prefill.Ask(AwaitEnd{moving}), Is(Code::kAborted, "preempted"));
  Move(prefill, decode, peer, {3, 100});
}

TEST_P(Conformance, Case4And5OneRankFailsAnAttemptAndTheRetryTakesNothingOfIt) {
  Child& first = StartPrefill({.tp = 2});
  Child& second = StartPrefill({.tp = 2}, {.rank = 1, .leader = Text(first.address())});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(first.address());
  const Request failed{1, 300};
  const Transfer receive = Begin(first, decode, peer, failed);
  first.Do(Attach{failed});
  second.Do(Offer{.request = failed, .late_attachment = true});
  EXPECT_THAT(second.Ask(CancelAndOverwrite{failed}), Is(Code::kCancelled));
  ASSERT_THAT(End(receive), Is(Code::kCancelled, "rank 1"));
  decode.cache->Fill(0x33);

  // Rank 1 still holds an offer of other contents, under the same key.
  const Request stale{.id = 1, .tokens = 300, .attempt = 1};
  const Request retry{.id = 2, .tokens = 300, .attempt = 2, .key_of = 1};
  second.Do(Compute{stale}, Compute{retry}, Store{}, Offer{stale});
  EXPECT_THAT(second.Ask(Offer{stale}), Is(Code::kAlreadyExists));
  first.Do(Compute{retry}, Store{}, Offer{retry});
  const Transfer again = decode.Receive(peer, retry);
  EXPECT_TRUE(KeepsRunning(again));
  second.Do(Offer{retry});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, again, retry));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

TEST_P(Conformance, Case16AnOfferExpiresUnlessItsReceiverHasCome) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request awaited{1, 100};
  const Request forgotten{2, 100};
  const Transfer receive = decode.Receive(peer, awaited);
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, peer, {3, 1}));  // A link keeps order.

  prefill.Do(Compute{awaited}, Store{},
             Offer{.request = awaited, .late_attachment = true, .timeout = milliseconds(1)},
             Offer{.request = forgotten, .timeout = milliseconds(20)});
  EXPECT_THAT(prefill.Ask(AwaitEnd{forgotten}), Is(Code::kDeadlineExceeded, "no receiver came"));
  EXPECT_THAT(End(decode.Receive(peer, forgotten)), Is(Code::kDeadlineExceeded, "expired"));
  prefill.Do(Attach{awaited}, AwaitEnd{awaited});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, awaited));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

TEST_P(Conformance, Case19EitherAgentIsDestroyedInMidTransfer) {
  const Shape shape{.tokens = 2 * LongRequest() + 512};
  Child& prefill = StartPrefill(shape);
  Child& leaving = StartDecodeChild(shape, prefill);
  Decode& decode = StartDecode(shape);
  const auto ended_in_order = AnyOf(Is(Code::kCancelled), Is(Code::kDataLoss));
  const Request first{1, LongRequest()};
  Begin(prefill, leaving, first);
  leaving.Do(StopAgent{});
  EXPECT_THAT(prefill.Ask(AwaitEnd{first}), ended_in_order);

  const Transfer receive =
      Begin(prefill, decode, *decode.agent.Connect(prefill.address()), {2, LongRequest()});
  prefill.Do(StopAgent{});
  ASSERT_THAT(End(receive), ended_in_order);
  decode.cache->Fill(0x33);
  Child& next = StartPrefill({});
  Move(next, decode, *decode.agent.Connect(next.address()), {3, 100});
}

TEST_P(Conformance, Case19And23PoolsAreUnregisteredAndRegisteredAgain) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request interrupted{1, 100};
  const Transfer receive = Begin(prefill, decode, peer, interrupted);
  const int mapped_pools = MappedPools();
  const int64_t pinned_bytes = prefill.Measure().pinned_bytes;

  prefill.Do(Unregister{});
  EXPECT_THAT(prefill.Ask(AwaitEnd{interrupted}), Is(Code::kCancelled, "unregistered"));
  ASSERT_THAT(End(receive), Is(Code::kCancelled, "unregistered"));
  if (setting_.path == Path::kMapped) {
    EXPECT_TRUE(Eventually([&] { return MappedPools() < mapped_pools; }));
  }
  if (setting_.path == Path::kDirect) {
    EXPECT_LE(prefill.Measure().pinned_bytes, pinned_bytes - Shape{}.OfRank(0).PoolBytes());
  }
  decode.cache->Fill(0x33);
  prefill.Do(Register{.shape = {.page_size = 32}, .backing = setting_.from});
  ASSERT_NO_FATAL_FAILURE(Move(prefill, decode, peer, {2, 200}));

  const Request abandoned{3, 300};
  const Transfer second = Begin(prefill, decode, peer, abandoned);
  decode.cache.emplace(decode.agent, Shape{.page_size = 8}.OfRank(0), setting_.to);
  EXPECT_THAT(End(second), Is(Code::kCancelled, "unregistered"));
  EXPECT_THAT(prefill.Ask(AwaitEnd{abandoned}), Is(Code::kCancelled, "unregistered"));
  Move(prefill, decode, peer, {4, 300});
}

}  // namespace
}  // namespace kvhaul::test
