// A receive that waits for longer than a source remembers a key by itself.

#include "gtest/gtest.h"
#include "tests/simulation/cluster.h"
#include "tests/simulation/tap.h"

namespace kvhaul::simulation {
namespace {

constexpr Duration kLongTimeout = std::chrono::hours(24);

// All ranks hold the same head, so a receiving rank needs only one of the four sources.
Deployment WithReceivingRanks(int ranks) {
  return {.model = {.name = "one head",
                    .layers = 1,
                    .attention = {{.layers = {0}, .heads = 1, .key_size = 1, .value_size = 1}}},
          .instances = {{.tp = 4}, {.tp = ranks}},
          .longest_request = 1};
}

// The first receiving rank has asked.
class LongWait : public testing::Test {
 protected:
  explicit LongWait(int receiving_ranks = 1)
      : cluster_(world_, WithReceivingRanks(receiving_ranks)) {
    TapMessages(cluster_.network(), [this](const wire::Message& message) {
      if (message.claim().sources_size() == 1) needed_ = message.claim().sources(0);
    });
    cluster_.ranks(1)[0]->Receive(job_, kLongTimeout, nullptr);
    world_.RunUntil("one source is claimed", [&] { return needed_ >= 0; });
  }

  void Pass(Duration time) {
    constexpr std::chrono::minutes kStep(1);
    for (; time > Duration(); time -= kStep) world_.RunFor(kStep);
  }

  void Send(bool needed) {
    for (Rank* rank : cluster_.ranks(0)) {
      if ((rank->rank() == needed_) == needed) rank->Send(job_, kTransferTimeout);
    }
    world_.RunFor(std::chrono::seconds(1));
  }

  void ExpectTheKeyToBeFree() {
    cluster_.Start({.key = job_.key, .tokens = 1, .plain = true});
    world_.RunUntil("the key has moved again", [&] { return cluster_.Idle(); });
    EXPECT_EQ(world_.violation(), "");
  }

  Job job_{.key = {"late"}, .tokens = 1, .plain = true};
  World world_{/*seed=*/0};
  Cluster cluster_;
  int needed_ = -1;
};

TEST_F(LongWait, Case8RanksThatNobodyNeedsStillFinishAtOnce) {
  Pass(5 * engine::kKeyMemory / 2);
  Send(/*needed=*/false);
  ASSERT_EQ(world_.violation(), "");
  EXPECT_EQ(cluster_.LiveTransfers().size(), 1);
  Send(/*needed=*/true);
  EXPECT_TRUE(cluster_.Idle());
  EXPECT_EQ(world_.violation(), "");
}

TEST_F(LongWait, LeavesNothingWithRanksThatHaveFinished) {
  Send(/*needed=*/false);
  Pass(2 * engine::kKeyMemory);
  Send(/*needed=*/true);
  ASSERT_TRUE(cluster_.Idle());
  Pass(engine::kKeyMemory);  // What a reminder had left would by now be remembered as a failure.
  ExpectTheKeyToBeFree();
}

TEST_F(LongWait, IsForgottenOnceItHasBeenCancelled) {
  Pass(engine::kKeyMemory);
  cluster_.LiveTransfers()[0]->Cancel();
  Pass(5 * engine::kKeyMemory / 2);
  // A rank that still had the old verdict would not wait for its receiver.
  for (const bool needed : {false, true}) Send(needed);
  EXPECT_EQ(cluster_.LiveTransfers().size(), 4);
  cluster_.ranks(1)[0]->Receive(job_, kTransferTimeout, nullptr);
  world_.RunUntil("the key has moved", [&] { return cluster_.Idle(); });
  EXPECT_EQ(world_.tally().at("receive OK"), 1);
  EXPECT_EQ(world_.violation(), "");
}

TEST_F(LongWait, OutlastsTheLossOfARankThatNobodyNeeds) {
  const int lost = needed_ == 1 ? 2 : 1;
  cluster_.ranks(0)[lost]->Crash();
  Pass(5 * engine::kKeyMemory / 2);
  for (const bool needed : {false, true}) Send(needed);
  EXPECT_TRUE(cluster_.Idle());
  EXPECT_EQ(world_.tally().at("send OK"), 3);
  EXPECT_EQ(world_.violation(), "");
}

class LongWaitOfTwoRanks : public LongWait {
 protected:
  LongWaitOfTwoRanks() : LongWait(/*receiving_ranks=*/2) {}
};

TEST_F(LongWaitOfTwoRanks, KeepsTheFirstClaimForTheSecond) {
  Pass(5 * engine::kKeyMemory / 2);
  cluster_.ranks(1)[1]->Receive(job_, kTransferTimeout, nullptr);
  for (Rank* rank : cluster_.ranks(0)) rank->Send(job_, kTransferTimeout);
  world_.RunFor(std::chrono::seconds(1));
  EXPECT_TRUE(cluster_.Idle());
  EXPECT_EQ(world_.violation(), "");
}

}  // namespace
}  // namespace kvhaul::simulation
