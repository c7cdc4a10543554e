// Small requests travel together, and still end each on its own.

#include "gtest/gtest.h"
#include "tests/simulation/cluster.h"

namespace kvhaul::simulation {
namespace {

// Four requests that every rank starts at once.
class Batching : public testing::Test {
 protected:
  void Start(Path path) {
    world_.pace.engine = {};
    cluster_.emplace(
        world_,
        Deployment{
            .model = {.name = "small",
                      .layers = 1,
                      .attention = {{.layers = {0}, .key_size = 32, .value_size = 32}}},
            .instances = {{.memory = Memory::kDevice}, {.memory = Memory::kDevice, .path = path}},
            .one_machine = true,
            .rdma = true,
            .longest_request = 16});
    cluster_->network().AddTap([this](const Process&, int, const std::string& bytes) {
      wire::Envelope envelope;
      ASSERT_TRUE(envelope.ParseFromString(bytes));
      most_messages_ = std::max(most_messages_, envelope.messages_size());
      for (const wire::Message& message : envelope.messages()) {
        if (message.has_pull()) shares_by_pull_.push_back(message.pull().shares_size());
      }
    });
    for (const char* key : {"a", "b", "c", "d"})
      cluster_->Start({.key = {key}, .tokens = 16, .plain = true});
  }

  void CancelSecond(bool send) {
    for (Transfer* transfer : cluster_->LiveTransfers()) {
      if (transfer->job().key.name == "b" && transfer->is_send() == send) transfer->Cancel();
    }
  }

  void ExpectReceived(int count) {
    world_.RunUntil("the requests have ended", [&] { return cluster_->Idle(); });
    EXPECT_EQ(world_.violation(), "");
    EXPECT_EQ(world_.tally().at("receive OK"), count);
  }

  World world_{/*seed=*/0};
  std::optional<Cluster> cluster_;
  int most_messages_ = 0;
  bool complained_ = false;
  std::vector<int> shares_by_pull_;
};

TEST_F(Batching, MappedRequestsShareEnvelopesAndALaunch) {
  Start(Path::kAuto);
  ExpectReceived(4);
  EXPECT_EQ(world_.tally().at("mapped path"), 4);
  EXPECT_EQ(world_.tally().at("copies"), 1);
  EXPECT_GE(most_messages_, 4);
}

TEST_F(Batching, StagedRequestsShareAChunk) {
  Start(Path::kStaged);
  ExpectReceived(4);
  EXPECT_EQ(shares_by_pull_, std::vector{4});
}

TEST_F(Batching, TheOthersAskAgainIfASendHasEnded) {
  Start(Path::kStaged);
  world_.RunUntil("there is a pull", [&] { return !shares_by_pull_.empty(); });
  CancelSecond(/*send=*/true);
  ExpectReceived(3);
  ASSERT_GE(shares_by_pull_.size(), 4);
  EXPECT_EQ(shares_by_pull_.front(), 4);
  EXPECT_EQ(std::ranges::count(shares_by_pull_, 1), shares_by_pull_.size() - 1);
}

TEST_F(Batching, TheOthersLandIfAReceiveHasEnded) {
  Start(Path::kStaged);
  world_.RunUntil("the gather begins", [&] { return world_.tally().contains("shared chunk"); });
  CancelSecond(/*send=*/false);
  ExpectReceived(3);
  EXPECT_EQ(shares_by_pull_, std::vector{4});
}

TEST_F(Batching, APullWithTooManySharesEndsItsLink) {
  Start(Path::kStaged);
  for (Job& job : cluster_->jobs()) job.Allow(Fate::kAny);
  cluster_->network().AddTap([this](const Process&, int, std::string& bytes) {
    complained_ |= bytes.find("a bad credit") != std::string::npos;
    wire::Envelope envelope;
    ASSERT_TRUE(envelope.ParseFromString(bytes));
    for (wire::Message& message : *envelope.mutable_messages()) {
      while (message.has_pull() && message.pull().shares_size() < 17)
        message.mutable_pull()->add_shares()->set_transfer(message.pull().shares(0).transfer());
    }
    bytes = envelope.SerializeAsString();
  });
  world_.RunUntil("the requests have ended", [&] { return cluster_->Idle(); });
  EXPECT_EQ(world_.violation(), "");
  EXPECT_TRUE(complained_);
}

}  // namespace
}  // namespace kvhaul::simulation
