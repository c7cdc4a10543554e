// The life of a request, as a serving engine's scheduler sees it.

#include <poll.h>

#include "tests/engine/agent/instance.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Request kRequest{1, 100};
constexpr Request kOther{2, 50};

class OneToOne : public testing::Test {
 protected:
  // A link keeps order, so the sender has then heard of every earlier receive.
  void Synchronise() { Move(prefill_, decode_, {.id = next_id_++, .tokens = 1}); }

  Instance prefill_;
  Instance decode_;
  int next_id_ = 100;
};

using Limits = OneToOne;

TEST_F(Limits, AKeyARequestAndAnInstanceAreRefusedJustPastThem) {
  const auto send = [&](const std::string& key, int64_t tokens) {
    return prefill_->agent.Send(key, prefill_->cache->pool(), {tokens}, {.streamed = true})
        .status();
  };
  EXPECT_THAT(send(std::string(1024, 'k'), 1 << 24), IsOk());
  EXPECT_THAT(send(std::string(1025, 'k'), 1), Is(Code::kInvalidArgument, "1024"));
  EXPECT_THAT(send("key", (1 << 24) + 1), Is(Code::kInvalidArgument, "16777216"));
  EXPECT_THAT(Agent::Create({.instance = "wide", .ranks = 1025}).status(),
              Is(Code::kInvalidArgument, "1024"));
}

TEST_F(Limits, APoolTooManyIsRefusedUntilAnotherGoes) {
  const Layout layout = *Layout::ForModel(TinyHybrid());
  std::vector<Pool> pools;
  while (pools.size() < 255) pools.push_back(*prefill_->agent.Allocate(layout, Memory::kHost));
  EXPECT_THAT(prefill_->agent.Allocate(layout, Memory::kHost).status(),
              Is(Code::kResourceExhausted, "256"));
  pools.pop_back();
  EXPECT_THAT(prefill_->agent.Allocate(layout, Memory::kHost).status(), IsOk());
}

TEST_F(Limits, ATransferTooManyIsRefusedUntilAnotherEnds) {
  const auto send = [&](int number) {
    return prefill_->agent.Send(std::to_string(number), prefill_->cache->pool(), {1},
                                {.streamed = true});
  };
  const Transfer first = *send(0);
  for (int number = 1; number < 131072; ++number) ASSERT_TRUE(send(number).ok()) << number;
  EXPECT_THAT(send(-1).status(), Is(Code::kResourceExhausted, "131072"));
  first.Cancel();
  EXPECT_THAT(End(first), Is(Code::kCancelled));
  EXPECT_THAT(send(-1).status(), IsOk());
}

using Attachments = OneToOne;

TEST_F(Attachments, HoldAnyBytesUpToTheLimit) {
  std::string attachment(1 << 20, '\0');
  attachment.back() = '\xFF';
  prefill_->Send(kRequest, {.attachment = attachment});
  const Transfer receive = decode_->Receive(prefill_[0], kRequest);
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_TRUE(receive.attachment() == attachment);
  EXPECT_THAT(
      prefill_->agent.Send("key", prefill_->cache->pool(), {}, {.attachment = attachment + "!"})
          .status(),
      Is(Code::kInvalidArgument, "1048576", "1048577"));
}

TEST_F(Attachments, AreSetOnceAndOnlyIfPromised) {
  const Transfer late = prefill_->Send(kRequest, {.late_attachment = true});
  EXPECT_THAT(late.SetAttachment("first"), IsOk());
  EXPECT_THAT(late.SetAttachment("second"), Is(Code::kInvalidArgument, "only once"));
  EXPECT_THAT(prefill_->Send(kOther).SetAttachment(""), Is(Code::kInvalidArgument));
  const Transfer receive = decode_->Receive(prefill_[0], kRequest);
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_EQ(receive.attachment(), "first");
}

TEST(Stages, EachGetsTheLastStagesEarlyAttachment) {
  Instance prefill({.layout = {.pp = 2}});
  Instance decode({.layout = {.pp = 2}});
  prefill[0].Send(kRequest, {.attachment = "not the token"});
  prefill[1].Send(kRequest, {.attachment = "the token"});
  for (const Transfer& receive : decode.Receive(prefill, kRequest)) {
    EXPECT_THAT(End(receive), IsOk());
    EXPECT_EQ(receive.attachment(), "the token");
  }
  EXPECT_TRUE(decode.Gained(kRequest));
}

TEST(Stages, EachWaitsForTheLastStagesLateAttachment) {
  Instance prefill({.layout = {.pp = 2}});
  Instance decode({.layout = {.pp = 2}});
  prefill[0].Send(kRequest);
  const Transfer last = prefill[1].Send(kRequest, {.late_attachment = true});
  const std::vector<Transfer> receives = decode.Receive(prefill, kRequest);
  const int layers = decode[0].cache->pool().layout().layers;
  for (const Transfer& receive : receives) {
    ASSERT_TRUE(Eventually([&] { return receive.landed_layers() == layers; }));
    EXPECT_TRUE(KeepsRunning(receive));
  }
  EXPECT_TRUE(decode.Gained(kRequest));

  EXPECT_THAT(last.SetAttachment("the token"), IsOk());
  EXPECT_THAT(Ends(receives), Each(IsOk()));
  for (const Transfer& receive : receives) EXPECT_EQ(receive.attachment(), "the token");
}

using Rejection = OneToOne;

TEST_F(Rejection, Case3ReachesALaterReceive) {
  EXPECT_THAT(prefill_->agent.Reject(kRequest.key(), "prompt too long"), IsOk());
  EXPECT_THAT(End(decode_->Receive(prefill_[0], kRequest)), Is(Code::kAborted, "prompt too long"));
  EXPECT_TRUE(decode_.IsUnchanged());
}

TEST_F(Rejection, Case3ReachesAWaitingReceive) {
  const Transfer receive = decode_->Receive(prefill_[0], kRequest);
  Synchronise();
  EXPECT_THAT(prefill_->agent.Reject(kRequest.key(), "out of memory"), IsOk());
  EXPECT_THAT(End(receive), Is(Code::kAborted, "out of memory"));
  EXPECT_TRUE(decode_.IsUnchanged());
}

TEST(Ranks, Case4OneThatRejectsFailsEveryReceiveThatNeedsIt) {
  Instance prefill({.layout = {.tp = 2}});
  Instance decode({.layout = {.pp = 2}});
  const Transfer send = prefill[0].Send(kRequest);
  EXPECT_THAT(prefill[1].agent.Reject(kRequest.key(), "rank 1 failed"), IsOk());
  EXPECT_THAT(Ends(decode.Receive(prefill, kRequest)), Each(Is(Code::kAborted, "rank 1 failed")));
  // Its part may have been served before the failure was known.
  EXPECT_THAT(End(send), testing::AnyOf(IsOk(), Is(Code::kAborted)));
}

TEST(Ranks, SendsWaitForEachReceiverUntilItReleases) {
  Instance prefill({.layout = {.tp = 2}});
  Instance decode({.layout = {.tp = 2}});
  const std::vector<Transfer> sends = prefill.Send(kRequest);
  EXPECT_THAT(End(decode[0].Receive(prefill[0], kRequest)), IsOk());
  EXPECT_TRUE(KeepsRunning(sends[1]));

  EXPECT_THAT(decode[1].agent.Release(decode[1].PeerAt(prefill[0]), kRequest.key()), IsOk());
  EXPECT_THAT(Ends(sends), Each(IsOk()));
  EXPECT_EQ(sends[1].stats().bytes, 0);
  decode[0].cache->Expect(kRequest);
  EXPECT_TRUE(decode.IsUnchanged());
}

TEST(Ranks, AFinishedRankMayDisconnectBeforeItsSiblingsCome) {
  Instance prefill;
  Instance decode({.layout = {.tp = 2}});
  const Transfer send = prefill->Send(kRequest);
  EXPECT_THAT(End(decode[0].Receive(prefill[0], kRequest)), IsOk());
  decode[0].peers.clear();
  EXPECT_TRUE(KeepsRunning(send));
  EXPECT_THAT(End(decode[1].Receive(prefill[0], kRequest)), IsOk());
  EXPECT_THAT(End(send), IsOk());
  EXPECT_TRUE(decode.Gained(kRequest));
}

using Release = OneToOne;

TEST_F(Release, MayComeBeforeTheSend) {
  EXPECT_THAT(decode_->agent.Release(decode_->PeerAt(prefill_[0]), kRequest.key()), IsOk());
  Synchronise();
  EXPECT_THAT(End(prefill_->Send(kRequest)), IsOk());
}

TEST_F(Release, OutlivesThePeerHandle) {
  const Transfer send = prefill_->Send(kRequest);
  Agent& agent = decode_->agent;
  EXPECT_THAT(agent.Release(*agent.Connect(prefill_->agent.address()), kRequest.key()), IsOk());
  EXPECT_THAT(End(send), IsOk());
}

using Attempts = OneToOne;

TEST(Case5, ARetryTakesNothingFromARankThatStillHoldsTheOldOffer) {
  Instance prefill({.layout = {.tp = 2}});
  Instance decode;
  const Request retry{2, kRequest.tokens};  // Other contents, under the same key.
  const auto send_retry = [&](Rank& rank) {
    rank.cache->Expect(retry);
    rank.cache->Store();
    return *rank.agent.Send(kRequest.key(), rank.cache->pool(), rank.cache->Select(retry),
                            {.attempt = 1, .attachment = "new"});
  };
  const std::vector<Transfer> old = prefill.Send(kRequest, {.attachment = "old"});
  old[0].Cancel();
  const Transfer first = send_retry(prefill[0]);
  const Transfer receive =
      *decode->agent.Receive(decode->PeerAt(prefill[0]), kRequest.key(), decode->cache->pool(),
                             decode->cache->Select(retry), {.attempt = 1});
  EXPECT_TRUE(KeepsRunning(receive));

  EXPECT_THAT(Ends({send_retry(prefill[1]), first, receive}), Each(IsOk()));
  EXPECT_EQ(receive.attempt(), 1);
  EXPECT_EQ(receive.attachment(), "new");
  EXPECT_TRUE(decode.Gained(retry));
  EXPECT_FALSE(old[1].Poll());
}

TEST_F(Attempts, Case5ADuplicateOfALiveKeyIsRefused) {
  const Transfer send = prefill_->Send(kRequest, {.late_attachment = true});
  const Transfer receive = decode_->Receive(prefill_[0], kRequest);
  const Selection other = decode_->cache->Select(kOther);
  const Peer& peer = decode_->PeerAt(prefill_[0]);
  EXPECT_THAT(decode_->agent.Receive(peer, kRequest.key(), decode_->cache->pool(), other).status(),
              Is(Code::kAlreadyExists, kRequest.key()));
  EXPECT_THAT(
      prefill_->agent.Send(kRequest.key(), prefill_->cache->pool(), prefill_->cache->Select(kOther))
          .status(),
      Is(Code::kAlreadyExists, kRequest.key()));

  EXPECT_THAT(send.SetAttachment(""), IsOk());
  EXPECT_THAT(Ends({send, receive}), Each(IsOk()));
  EXPECT_TRUE(decode_.Gained(kRequest));
}

TEST_F(Attempts, AKeyGoesToOneInstance) {
  Instance rival;
  const Transfer receive = decode_->Receive(prefill_[0], kRequest);
  Synchronise();
  EXPECT_THAT(End(rival->Receive(prefill_[0], kRequest)), Is(Code::kAlreadyExists, "being taken"));
  EXPECT_THAT(Ends({prefill_->Send(kRequest), receive}), Each(IsOk()));
  EXPECT_TRUE(rival.IsUnchanged());
}

TEST_F(Attempts, AKeyThatSucceededIsFreeAgain) {
  for (int round = 0; round < 20; ++round) {
    decode_->cache->Fill(0);
    Move(prefill_, decode_, kRequest);
  }
}

TEST_F(Attempts, ARejectedKeySucceedsUnderANewAttempt) {
  EXPECT_THAT(prefill_->agent.Reject(kRequest.key(), "preempted", 7), IsOk());
  const Transfer send = prefill_->Send(kRequest, {.attempt = 8});
  EXPECT_THAT(End(decode_->Receive(prefill_[0], kRequest, {.attempt = 7})), Is(Code::kAborted));
  EXPECT_THAT(Ends({decode_->Receive(prefill_[0], kRequest, {.attempt = 8}), send}), Each(IsOk()));
  EXPECT_TRUE(decode_.Gained(kRequest));
}

TEST(Prefix, TheSenderSeesTheShortestOfItsReceivers) {
  Instance prefill;
  Instance decode({.layout = {.tp = 2}});
  const Transfer send = prefill->Send(kRequest);
  EXPECT_EQ(send.receiver_prefix(), std::nullopt);
  EXPECT_THAT(End(decode[0].Receive(prefill[0], {1, 100, 48})), IsOk());
  EXPECT_EQ(send.receiver_prefix(), 48);
  EXPECT_THAT(End(decode[1].Receive(prefill[0], {1, 100, 21})), IsOk());
  EXPECT_EQ(send.receiver_prefix(), 21);
}

TEST(Prefix, TheSenderDoesNotSeeOneBeyondItsTokens) {
  Instance prefill;
  Instance decode;
  const Transfer send = prefill->Send({1, 40});
  EXPECT_THAT(Ends({send, decode->Receive(prefill[0], {1, 100, 90})}),
              Each(Is(Code::kFailedPrecondition, "tokens is 40 at the source")));
  EXPECT_EQ(send.receiver_prefix(), std::nullopt);
}

bool HasCompletions(const Agent& agent, milliseconds patience = {}) {
  pollfd readable{.fd = agent.completion_fd(), .events = POLLIN};
  return poll(&readable, 1, patience.count()) == 1;
}

using Drain = OneToOne;

TEST_F(Drain, ReturnsEachEndedTransferOnce) {
  const Transfer waiting = decode_->Receive(prefill_[0], kOther);
  decode_->Receive(prefill_[0], kRequest);  // Dropping the handle loses nothing.
  EXPECT_FALSE(HasCompletions(decode_->agent));
  EXPECT_THAT(decode_->agent.Drain(), IsEmpty());
  const Transfer send = prefill_->Send(kRequest);

  ASSERT_TRUE(HasCompletions(decode_->agent, kPatience));
  const std::vector<Transfer> ended = decode_->agent.Drain();
  ASSERT_EQ(ended.size(), 1);
  EXPECT_EQ(ended[0].key(), kRequest.key());
  EXPECT_FALSE(ended[0].is_send());
  EXPECT_THAT(ended[0].Poll(), testing::Optional(IsOk()));
  EXPECT_FALSE(HasCompletions(decode_->agent));
  ASSERT_TRUE(HasCompletions(prefill_->agent, kPatience));
  EXPECT_THAT(prefill_->agent.Drain(), ElementsAre(send));
  EXPECT_TRUE(send.is_send());

  waiting.Cancel();
  ASSERT_TRUE(HasCompletions(decode_->agent, kPatience));
  EXPECT_THAT(decode_->agent.Drain(), ElementsAre(waiting));
}

TEST_F(Drain, ReturnsAllThatHaveEndedInOneCall) {
  const std::vector receives = {decode_->Receive(prefill_[0], kRequest),
                                decode_->Receive(prefill_[0], kOther)};
  const std::vector sends = {prefill_->Send(kRequest), prefill_->Send(kOther)};
  EXPECT_THAT(Ends(receives), testing::Each(IsOk()));
  EXPECT_THAT(decode_->agent.Drain(), testing::UnorderedElementsAreArray(receives));
}

TEST_F(Drain, KeepsNothingForThoseWhoWait) {
  Move(prefill_, decode_, kRequest);
  EXPECT_FALSE(HasCompletions(decode_->agent));
  EXPECT_THAT(decode_->agent.Drain(), IsEmpty());
}

TEST_F(Drain, OnceInUseAlsoReturnsThoseThatWereWaitedFor) {
  EXPECT_THAT(prefill_->agent.Drain(), IsEmpty());
  EXPECT_FALSE(HasCompletions(decode_->agent));
  Move(prefill_, decode_, kRequest);
  EXPECT_THAT(prefill_->agent.Drain(), testing::SizeIs(1));
  EXPECT_THAT(decode_->agent.Drain(), testing::SizeIs(1));
}

using Deadlines = OneToOne;

TEST_F(Deadlines, Case16AnOfferThatNobodyTakesExpires) {
  EXPECT_THAT(End(prefill_->Send(kRequest, {.timeout = milliseconds(20)})),
              Is(Code::kDeadlineExceeded, "no receiver came within 20"));
  EXPECT_THAT(End(decode_->Receive(prefill_[0], kRequest)), Is(Code::kDeadlineExceeded, "expired"));
  EXPECT_TRUE(decode_.IsUnchanged());
}

TEST_F(Deadlines, Case16AWaitingReceiverKeepsAnOfferAlive) {
  const Transfer receive = decode_->Receive(prefill_[0], kRequest);
  Synchronise();
  const Transfer send =
      prefill_->Send(kRequest, {.late_attachment = true, .timeout = milliseconds(1)});
  EXPECT_TRUE(KeepsRunning(send));
  EXPECT_THAT(send.SetAttachment(""), IsOk());
  EXPECT_THAT(Ends({send, receive}), Each(IsOk()));
  EXPECT_TRUE(decode_.Gained(kRequest));
}

TEST_F(Deadlines, AReceiveSaysWhatItWaitedForAndALateSendIsTold) {
  Synchronise();
  EXPECT_THAT(End(decode_->Receive(prefill_[0], kRequest, {.timeout = milliseconds(20)})),
              Is(Code::kDeadlineExceeded, "has not sent", kRequest.key()));
  Synchronise();
  EXPECT_THAT(End(prefill_->Send(kRequest)), Is(Code::kDeadlineExceeded));
  EXPECT_TRUE(decode_.IsUnchanged());
}

using Remedies = OneToOne;

TEST_F(Remedies, RetryLaterLeavesTheAttemptUntouched) {
  const Layout layout = prefill_->cache->pool().layout();
  prefill_->cache.reset();
  const Peer peer = *decode_->agent.Connect(prefill_->agent.address(), {.timeout = kGlance});
  const Status asleep = End(*decode_->agent.Receive(peer, kRequest.key(), decode_->cache->pool(),
                                                    decode_->cache->Select(kRequest)));
  EXPECT_EQ(asleep.remedy(), Remedy::kRetryLater) << asleep.ToString();

  prefill_->cache.emplace(prefill_->agent, layout);
  EXPECT_EQ(Move(prefill_, decode_, kRequest).front().Wait().remedy(), Remedy::kNone);
}

TEST_F(Remedies, RecomputeFollowsEveryEndOfAnAttempt) {
  EXPECT_THAT(prefill_->agent.Reject(kRequest.key(), "preempted", 1), IsOk());
  prefill_->Send(kRequest, {.attempt = 2, .late_attachment = true}).Cancel();
  const std::vector<Transfer> receives = {
      decode_->Receive(prefill_[0], kRequest, {.attempt = 1}),
      decode_->Receive(prefill_[0], kRequest, {.attempt = 2}),
      decode_->Receive(prefill_[0], kRequest, {.attempt = 3, .timeout = milliseconds(1)}),
      decode_->Receive(prefill_[0], kRequest, {.attempt = 4})};
  Synchronise();
  {
    const Agent doomed = std::move(prefill_->agent);
  }
  const std::vector<Status> ends = Ends(receives);
  EXPECT_THAT(ends, ElementsAre(Is(Code::kAborted), Is(Code::kCancelled),
                                Is(Code::kDeadlineExceeded), Is(Code::kDataLoss)));
  EXPECT_THAT(ends, Each(testing::Property(&Status::remedy, Remedy::kRecompute)));
}

TEST_F(Remedies, ReconfigureFollowsAWrongCallModelOrToken) {
  Model other = TinyHybrid();
  other.name = "another";
  Instance of_another_model({.model = other});
  Instance with_a_token({.agent = {.token = "secret"}});
  const std::vector<Status> ends = {prefill_->agent.Send("", prefill_->cache->pool(), {}).status(),
                                    End(of_another_model->Receive(prefill_[0], kRequest)),
                                    End(with_a_token->Receive(prefill_[0], kOther))};
  EXPECT_THAT(ends, ElementsAre(Is(Code::kInvalidArgument), Is(Code::kFailedPrecondition),
                                Is(Code::kUnauthenticated)));
  EXPECT_THAT(ends, Each(testing::Property(&Status::remedy, Remedy::kReconfigure)));
}

}  // namespace
}  // namespace kvhaul::test
