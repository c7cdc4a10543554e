// Callers that speak UCX, but lack the token or the protocol.

#include <future>

#include "engine/protocol/codec.h"
#include "engine/protocol/context.h"
#include "engine/protocol/proof.h"
#include "tests/engine/agent/instance.h"
#include "transport/network.h"

namespace kvhaul::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Request kRequest{1, 100};
constexpr char kToken[] = "open sesame";

InstanceOptions WithToken(const std::string& token) { return {.agent = {.token = token}}; }

TEST(Tokens, Case22TheSameOneAdmitsRanksAndPeers) {
  Instance prefill({.layout = {.tp = 2}, .agent = {.token = kToken}});
  Instance decode(WithToken(kToken));
  Move(prefill, decode, kRequest);
}

TEST(Tokens, Case22AWrongOrMissingOneIsRefusedAndSpoilsNothing) {
  for (const auto& [ours, theirs] :
       {std::pair<std::string, std::string>(kToken, "open sesamE"), {kToken, ""}, {"", kToken}}) {
    Instance prefill(WithToken(ours));
    Instance stranger(WithToken(theirs));
    Instance decode(WithToken(ours));
    const Transfer send = prefill->Send(kRequest);
    EXPECT_THAT(stranger->PeerAt(prefill[0]).Wait(), Is(Code::kUnauthenticated, "token"));
    EXPECT_THAT(End(stranger->Receive(prefill[0], kRequest)), Is(Code::kUnauthenticated, "token"));
    EXPECT_TRUE(stranger.IsUnchanged());

    EXPECT_THAT(Ends({decode->Receive(prefill[0], kRequest), send}), Each(IsOk()));
    EXPECT_TRUE(decode.Gained(kRequest));
  }
}

TEST(Tokens, Case22ARankWithAWrongOneCannotJoin) {
  AgentOptions options{.instance = "prefill", .ranks = 2, .token = kToken};
  const Agent leader = *Agent::Create(options);
  options.rank = 1;
  options.leader = leader.address();
  AgentOptions wrong = options;
  wrong.token = "guess";
  const Agent impostor = *Agent::Create(wrong);
  Agent decode = *Agent::Create({.token = kToken});
  EXPECT_TRUE(Eventually([&] {
    const Status status = decode.Connect(leader.address(), {.timeout = 3 * kGlance})->Wait();
    return testing::Value(status, Is(Code::kUnavailable, "rank 1 of 2 has not joined"));
  }));

  const Agent rightful = *Agent::Create(options);
  EXPECT_THAT(decode.Connect(leader.address())->Wait(), IsOk());
}

// Sends an agent one frame, and returns all that the agent says before it hangs up.
std::vector<wire::Message> Call(const Agent& agent, const std::string& frame) {
  std::vector<wire::Message> heard;
  std::promise<void> hung_up;
  std::shared_ptr<transport::Connection> connection;
  const auto network =
      *transport::Network::Create({*transport::Address::Resolve({"127.0.0.1", 0})}, 1);
  network->Start([](const auto&) {}, nullptr);
  const auto hear = [&](std::string_view bytes) {
    wire::Envelope envelope;
    EXPECT_TRUE(envelope.ParseFromString(bytes));
    heard.insert(heard.end(), envelope.messages().begin(), envelope.messages().end());
  };
  network->Post([&] {
    connection = network->Dial(agent.address());
    connection->SetHandlers({hear, [&](const absl::Status&) { hung_up.set_value(); }});
    connection->Send(frame);
  });
  EXPECT_EQ(hung_up.get_future().wait_for(kPatience), std::future_status::ready);
  network->Post([&] { connection.reset(); });
  network->Stop();
  return heard;
}

class Stranger : public testing::Test {
 protected:
  Stranger() {
    wire::Hello& hello = *envelope_.add_messages()->mutable_hello();
    hello.set_version(engine::kProtocolVersion);
    hello.set_instance("stranger");
    hello.set_ranks(1);
    hello.set_challenge(std::string(engine::kChallengeBytes, 'c'));
  }

  void TearDown() override {
    Instance decode(WithToken(kToken));
    Move(prefill_, decode, kRequest);
  }

  // Asks for the layouts, and must get only a greeting and the reason for the refusal.
  void ExpectRefusal(absl::StatusCode code, const std::string& reason) {
    envelope_.add_messages()->mutable_follow();
    const std::vector<wire::Message> heard = Call(prefill_->agent, envelope_.SerializeAsString());
    ASSERT_THAT(heard, ElementsAre(testing::Property(&wire::Message::has_hello, true),
                                   testing::Property(&wire::Message::has_goodbye, true)));
    const absl::Status refusal = engine::Decode(heard.back().goodbye());
    EXPECT_EQ(refusal.code(), code);
    EXPECT_THAT(refusal.message(), HasSubstr(reason));
  }

  // Its limit is beyond our patience, so it hangs up only for what it hears.
  Instance prefill_{{.agent = {.token = kToken, .silence_limit = 10 * kPatience}}};
  wire::Envelope envelope_;
};

TEST_F(Stranger, Case22OfAnotherVersionIsToldBoth) {
  envelope_.mutable_messages(0)->mutable_hello()->set_version(999);
  ExpectRefusal(absl::StatusCode::kFailedPrecondition,
                "version " + std::to_string(engine::kProtocolVersion) + " and the other 999");
}

TEST_F(Stranger, Case22WithNoProofLearnsNothing) {
  ExpectRefusal(absl::StatusCode::kInternal, "before the proof");
}

TEST_F(Stranger, Case22WithAFalseProofLearnsNothing) {
  envelope_.add_messages()->set_proof(std::string(32, 'p'));
  ExpectRefusal(absl::StatusCode::kUnauthenticated, "token");
}

TEST_F(Stranger, Case22WithATruncatedMessageIsTold) {
  const std::string whole = envelope_.SerializeAsString();
  const std::vector<wire::Message> heard = Call(prefill_->agent, whole.substr(0, whole.size() - 1));
  ASSERT_FALSE(heard.empty());
  EXPECT_THAT(heard.back().goodbye().message(), HasSubstr("malformed"));
}

// But for its size, it is a sound greeting, after which the agent would wait for the proof.
TEST_F(Stranger, Case22WithAnOversizedMessageIsCutOff) {
  envelope_.mutable_messages(0)->mutable_hello()->set_machine(std::string(4 << 20, 'm'));
  EXPECT_THAT(Call(prefill_->agent, envelope_.SerializeAsString()),
              Each(testing::Property(&wire::Message::has_hello, true)));
}

}  // namespace
}  // namespace kvhaul::test
