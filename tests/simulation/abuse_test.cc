// Abuse by a peer that has the token, of kinds that the fuzzer is too brief or too random for.

#include "engine/limits.h"
#include "engine/protocol/send/offer.h"
#include "gtest/gtest.h"
#include "tests/simulation/cluster.h"
#include "tests/simulation/heap.h"
#include "tests/simulation/tap.h"

namespace kvhaul::simulation {
namespace {

constexpr int kFlood = 2 * engine::kMaxUnsentKeys;
constexpr int64_t kMostBytesKept = kFlood;  // Less than anything that is kept for each message.

Deployment WithReceivingRanks(int ranks) {
  return {.model = {.name = "tiny",
                    .layers = 1,
                    .attention = {{.layers = {0}, .heads = 2, .key_size = 1, .value_size = 1}}},
          .instances = {{}, {.tp = ranks}},
          .longest_request = 1};
}

// Follows the first message of a kind, after each Arm, with kFlood variants of it.
class Flood {
 public:
  using Vary = absl::AnyInvocable<void(wire::Message&)>;

  Flood(Network& network, wire::Message::BodyCase kind, Vary vary)
      : kind_(kind), vary_(std::move(vary)) {
    network.AddTap([this](const Process&, int, std::string& bytes) { Swell(bytes); });
  }

  void Arm() { armed_ = true; }
  bool armed() const { return armed_; }

 private:
  void Swell(std::string& bytes) {
    wire::Envelope envelope;
    ASSERT_TRUE(envelope.ParseFromString(bytes));
    for (wire::Message message : envelope.messages()) {
      if (message.body_case() != kind_ || !std::exchange(armed_, false)) continue;
      for (int i = 0; i < kFlood; ++i) {
        vary_(message);
        wire::Envelope more;
        *more.add_messages() = message;
        bytes += more.SerializeAsString();
      }
    }
  }

  wire::Message::BodyCase kind_;
  Vary vary_;
  bool armed_ = false;
};

// With one receiving rank each claim becomes an offer. With two, it waits for the other rank's.
class ClaimFloodTest : public testing::TestWithParam<int> {};

TEST_P(ClaimFloodTest, KeysThatNobodySendsTakeBoundedMemoryAndBlockNoRequest) {
  World world(/*seed=*/0);
  Cluster cluster(world, WithReceivingRanks(GetParam()));
  Flood flood(cluster.network(), wire::Message::kClaim,
              [attempt = 0](wire::Message& message) mutable {
                message.mutable_claim()->set_key("never sent");
                message.mutable_claim()->set_attempt(++attempt);
              });
  const auto run_job = [&](bool flooded) {
    if (flooded) flood.Arm();
    const Fate fate = flooded ? Fate::kAny : Fate::kSuccess;
    cluster.Start(
        {.key = {"job", cluster.jobs().size()}, .tokens = 1, .plain = true, .fate = fate});
    world.RunUntil("the job has ended", [&] { return cluster.Idle(); });
    EXPECT_FALSE(flood.armed());
  };
  EXPECT_GT(MeasureHeap([&] { run_job(true); }).at_end, kMostBytesKept);
  EXPECT_LT(MeasureHeap([&] { run_job(true); }).at_end, kMostBytesKept);
  run_job(false);
  EXPECT_EQ(world.violation(), "");
}

INSTANTIATE_TEST_SUITE_P(ReceivingRanks, ClaimFloodTest, testing::Values(1, 2));

TEST(ReadyFloodTest, StepsTakeNoMemoryWhileTheReceiveCannotFetch) {
  World world(/*seed=*/0);
  world.pace.copy = std::chrono::seconds(1);  // So the pool is still being mapped.
  Deployment deployment = WithReceivingRanks(1);
  deployment.one_machine = true;
  Cluster cluster(world, deployment);
  Flood flood(cluster.network(), wire::Message::kReady,
              [](wire::Message& message) { message.mutable_ready()->clear_placement(); });
  flood.Arm();
  cluster.Start({.key = {"job"}, .tokens = 1, .plain = true});
  const HeapGrowth growth = MeasureHeap([&] {
    world.RunUntil("the flood has left", [&] { return !flood.armed(); });
    world.RunFor(world.pace.control);
  });
  ASSERT_FALSE(world.tally().contains("fragments")) << "it has begun to fetch";
  EXPECT_LT(growth.at_end, kMostBytesKept);
  world.RunUntil("the job has ended", [&] { return cluster.Idle(); });
  EXPECT_EQ(world.violation(), "");
}

TEST(RepeatTest, ARepeatedPoolPullOrPongEndsThatLinkAlone) {
  for (const auto& [kind, complaint] : {std::pair(wire::Message::kPool, "too many pools"),
                                        {wire::Message::kPull, "a bad credit"},
                                        {wire::Message::kPong, "an answer to no call"}}) {
    World world(/*seed=*/0);
    Cluster cluster(world, WithReceivingRanks(1));
    Flood flood(cluster.network(), kind, [](wire::Message&) {});
    bool complained = false;
    cluster.network().AddTap([&, &complaint = complaint](const Process&, int, std::string& bytes) {
      complained |= bytes.find(complaint) != std::string::npos;
    });
    flood.Arm();
    cluster.Start({.key = {"flooded"}, .tokens = 1, .plain = true, .fate = Fate::kAny});
    world.RunUntil("the link has ended", [&] { return complained && cluster.Idle(); });
    world.RunFor(std::chrono::seconds(10));
    cluster.Start({.key = {"next"}, .tokens = 1, .plain = true, .fate = Fate::kSuccess});
    world.RunUntil("the next job has ended", [&] { return cluster.Idle(); });
    EXPECT_EQ(world.violation(), "") << complaint;
  }
}

TEST(EmptyKeyTest, EndsTheLinkThatItCameBy) {
  for (const std::string_view complaint : {"a bad claim", "a bad request for a key"}) {
    World world(/*seed=*/0);
    Cluster cluster(world, WithReceivingRanks(1));
    bool complained = false;
    cluster.network().AddTap([&](const Process&, int, std::string& bytes) {
      complained |= bytes.find(complaint) != std::string::npos;
    });
    TapMessages(cluster.network(), [&](wire::Message& message) {
      if (message.has_want()) message.mutable_want()->clear_key();
      if (message.has_claim() && complaint == "a bad claim") message.mutable_claim()->clear_key();
    });
    cluster.Start({.key = {"emptied"}, .tokens = 1, .plain = true, .fate = Fate::kAny});
    world.RunUntil("the link has ended", [&] { return complained && cluster.Idle(); });
    EXPECT_EQ(world.violation(), "") << complaint;
  }
}

TEST(RedialTest, ALeaderWhoseLinksFailAtOnceIsDialledWithGrowingPauses) {
  World world(/*seed=*/0);
  Cluster cluster(world, WithReceivingRanks(1));
  bool lying = true;
  int links = 0;
  TapMessages(cluster.network(), [&](wire::Message& message) {
    links += message.has_follow();
    if (lying && message.has_member()) message.mutable_member()->set_rank(-1);
  });
  cluster.Start({.key = {"late"}, .tokens = 1, .plain = true, .fate = Fate::kSuccess});
  world.RunFor(std::chrono::seconds(1));
  EXPECT_EQ(links, 8);  // At about 0, 10, 30, 70, 150, 310, 630 and 950 ms.
  lying = false;
  world.RunUntil("the job has ended", [&] { return cluster.Idle(); });
  EXPECT_EQ(world.violation(), "");
}

struct HangUps final : engine::Channel::Listener {
  void OnEnvelope(std::string_view /*bytes*/) override {}
  void OnLost(absl::Status /*cause*/) override { ++count; }

  int count = 0;
};

TEST(CallerFloodTest, OneCallerTooManyIsTurnedAwayAndTheOthersAreServed) {
  World world(/*seed=*/0);
  Cluster cluster(world, WithReceivingRanks(1));
  int refusals = 0;
  cluster.network().AddTap([&](const Process&, int, const std::string& bytes) {
    refusals += bytes.find("at most 4096 connections") != std::string::npos;
  });
  const auto run_job = [&](const char* key) {
    cluster.Start({.key = {key}, .tokens = 1, .plain = true, .fate = Fate::kSuccess});
    world.RunUntil("the job has ended", [&] { return cluster.Idle(); });
  };
  const std::string& source = cluster.ranks(0)[0]->process().config().address;
  HangUps hang_ups;
  std::vector<std::unique_ptr<engine::Channel>> channels;
  const auto call = [&](size_t count) {
    for (size_t i = 0; i < count; ++i)
      channels.emplace_back(cluster.ranks(1)[0]->process().Dial(source))->SetListener(hang_ups);
    world.RunFor(4 * world.pace.control);
  };

  run_job("makes the receiver the first caller");
  call(engine::kMaxCallers - 1);
  EXPECT_EQ(refusals, 0);
  call(1);
  run_job("is served by a full agent");
  EXPECT_EQ(refusals, 1);
  EXPECT_EQ(hang_ups.count, 1);
  EXPECT_EQ(world.violation(), "");
}

TEST(SlowLaneTest, ACancelDoesNotWaitForTheConnectionThatReadsNeed) {
  World world(/*seed=*/0);
  world.pace.data = std::chrono::seconds(20);
  Deployment deployment = WithReceivingRanks(1);
  deployment.rdma = true;
  deployment.model.attention[0].key_size = deployment.model.attention[0].value_size = 64;
  deployment.instances[1].path = Path::kDirect;
  Cluster cluster(world, deployment);
  cluster.Start({.key = {"job"}, .tokens = 1, .plain = true, .fate = Fate::kPromptFailure});
  world.RunUntil("it connects", [&] { return cluster.network().connecting(); });
  for (Transfer* transfer : cluster.LiveTransfers()) {
    if (!transfer->is_send()) transfer->Cancel();
  }
  world.RunFor(4 * world.pace.control);
  EXPECT_TRUE(cluster.Idle());
  EXPECT_EQ(world.violation(), "");
}

TEST(RetireTest, AReceiverThatNeverLetsGoCannotKeepAPoolForEver) {
  World world(/*seed=*/0);
  Deployment deployment = WithReceivingRanks(1);
  deployment.one_machine = true;
  Cluster cluster(world, deployment);
  int withheld = 0;
  TapMessages(cluster.network(), [&](wire::Message& message) {
    if (!message.has_retired()) return;
    message.mutable_ping();
    ++withheld;
  });
  cluster.Start({.key = {"job"}, .tokens = 1, .plain = true});
  world.RunUntil("the job has ended", [&] { return cluster.Idle(); });
  Rank& source = *cluster.ranks(0)[0];
  source.ShutDown();
  world.RunUntil("the pool has come back", [&] { return source.process().closed(); });
  EXPECT_EQ(world.violation(), "");
  EXPECT_EQ(withheld, 1);
}

}  // namespace
}  // namespace kvhaul::simulation
