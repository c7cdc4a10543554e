// Engines that park requests in real node agents.

#include "cli/store/room.h"
#include "cli/store/tool_name.h"
#include "tests/cli/process.h"
#include "tests/engine/agent/instance.h"

namespace kvhaul::test {
namespace {

using testing::Each;
using testing::HasSubstr;

constexpr Request kRequest{1, 100};

// 16 bytes a token in each of two layers, and a little state in two more.
const std::string& ConfigPath() {
  static const std::string path = [] {
    std::string file = testing::TempDir() + "config.json";
    std::ofstream(file)
        << R"({"model_type": "tiny", "num_hidden_layers": 4, "full_attention_interval": 2,
      "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 2,
      "linear_num_key_heads": 4, "linear_num_value_heads": 4, "linear_key_head_dim": 2,
      "linear_value_head_dim": 2, "linear_conv_kernel_dim": 4})";
    return file;
  }();
  return path;
}

Instance Engine(const LayoutOptions& layout = {}, Backing backing = Backing::kHost) {
  return Instance({.model = *Model::Load(ConfigPath()), .layout = layout, .backing = backing});
}

class NodeAgent : public cli::Kvhaul {
 public:
  explicit NodeAgent(std::string_view flags = "--capacity 1MiB")
      : Kvhaul(absl::StrCat("agent --json --model ", ConfigPath(), " ", flags)) {
    EXPECT_TRUE(cli::Eventually([&] { return Stdout().ends_with('\n'); })) << Stderr();
    address_ = Json()["listen"];
  }

  const std::string& address() const { return address_; }

  nlohmann::json Do(std::string_view command, std::string_view flags = "") const {
    cli::Kvhaul client(absl::StrCat(command, " --json --agent ", address_, " ", flags));
    EXPECT_EQ(client.ExitStatus(), 0) << client.Stderr();
    return client.Json();
  }
  // A process with one has the GPU's unified memory mapped.
  bool HasCudaContext() const {
    return cli::ReadFile(absl::StrCat("/proc/", pid(), "/maps")).find("/dev/nvidia-uvm") !=
           std::string::npos;
  }
  size_t CountEntries() const { return Do("ls")["entries"].size(); }

 private:
  std::string address_;
};

std::vector<Transfer> OnRanks(Instance& instance, int ranks, auto start) {
  std::vector<Transfer> transfers;
  transfers.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) transfers.push_back(start(instance[rank]));
  return transfers;
}

std::vector<Transfer> ParkAll(Instance& from, int ranks, const NodeAgent& agent,
                              const Request& request) {
  return OnRanks(from, ranks, [&](Rank& rank) {
    return rank.Park(agent.address(), request, {.attachment = request.attachment()});
  });
}

std::vector<Transfer> FetchAll(Instance& to, int ranks, const NodeAgent& agent,
                               const Request& request) {
  return OnRanks(to, ranks, [&](Rank& rank) { return rank.Fetch(agent.address(), request); });
}

void ExpectHandOver(Backing backing) {
  const NodeAgent first;
  const NodeAgent second;
  {
    Instance prefill = Engine({.tp = 4}, backing);
    EXPECT_THAT(Ends(ParkAll(prefill, 4, first, kRequest)), Each(IsOk()));
  }
  first.Do("send", absl::StrCat("--key ", kRequest.key(), " --to ", second.address()));
  Instance decode = Engine({.tp = 2, .page_size = 5, .format = "vllm-hnd"}, backing);
  const std::vector<Transfer> receives = FetchAll(decode, 2, second, kRequest);
  EXPECT_THAT(Ends(receives), Each(IsOk()));
  EXPECT_TRUE(decode.Gained(kRequest));
  EXPECT_EQ(receives[1].attachment(), kRequest.attachment());
  EXPECT_FALSE(first.HasCudaContext());
  EXPECT_FALSE(second.HasCudaContext());
}

TEST(NodeAgent, FourRanksReachTwoThroughTwoAgentsAfterPrefillHasGone) {
  ExpectHandOver(Backing::kOwnHost);
}

TEST(CudaNodeAgent, AHostAgentServesGpuEnginesWithNoContext) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  ExpectHandOver(Backing::kDevice);
}

TEST(CudaNodeAgent, KeepsItsPoolOnTheGpu) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  const NodeAgent agent("--capacity 1MiB --memory cuda");
  Instance prefill = Engine({}, Backing::kDevice);
  Instance decode = Engine({.page_size = 7}, Backing::kDevice);
  EXPECT_THAT(Ends(ParkAll(prefill, 1, agent, kRequest)), Each(IsOk()));
  const std::vector<Transfer> receives = FetchAll(decode, 1, agent, kRequest);
  ASSERT_THAT(Ends(receives), Each(IsOk()));
  EXPECT_TRUE(decode.Gained(kRequest));
  EXPECT_EQ(receives[0].stats().paths.at(0).wire, "cuda_ipc");
  EXPECT_TRUE(agent.HasCudaContext());
}

TEST(NodeAgent, SaysWhereItIsBoundWhateverItAdvertises) {
  const NodeAgent agent("--capacity 1MiB --advertise 127.0.0.2:0");
  EXPECT_THAT(agent.address(), testing::StartsWith("127.0.0.1:"));
  EXPECT_EQ(agent.CountEntries(), 0);

  cli::Kvhaul unreachable("agent --model demo-gqa --capacity 1MiB --advertise 127.0.0.2:9000");
  EXPECT_EQ(unreachable.ExitStatus(), 2);
  EXPECT_THAT(unreachable.Stderr(), HasSubstr("--listen must name"));
}

TEST(NodeAgent, InstancesMayComeFirstComeTogetherRetryAndRelease) {
  const NodeAgent agent;
  Instance prefill = Engine({.pp = 2});
  Instance early = Engine({.tp = 2});
  Instance other = Engine();
  Instance impatient = Engine();
  const std::vector<Transfer> waiting = FetchAll(early, 2, agent, kRequest);
  const Transfer beside = other[0].Fetch(agent.address(), kRequest);
  const Transfer given_up = impatient[0].Fetch(agent.address(), kRequest);
  EXPECT_TRUE(KeepsRunning(given_up));
  given_up.Cancel();
  EXPECT_THAT(End(given_up), Is(Code::kCancelled));

  EXPECT_THAT(Ends(ParkAll(prefill, 2, agent, kRequest)), Each(IsOk()));
  EXPECT_THAT(Ends(waiting), Each(IsOk()));
  EXPECT_THAT(End(beside), IsOk());
  EXPECT_THAT(End(impatient[0].Fetch(agent.address(), {1, 100, 0, /*attempt=*/1})), IsOk());
  for (Instance* decode : {&early, &other, &impatient}) EXPECT_TRUE(decode->Gained(kRequest));

  EXPECT_THAT(early[0].agent.Release(early[0].PeerAt(agent.address()), kRequest.key()), IsOk());
  EXPECT_EQ(agent.CountEntries(), 1);
  EXPECT_THAT(early[1].agent.Release(early[1].PeerAt(agent.address()), kRequest.key()), IsOk());
  EXPECT_TRUE(cli::Eventually([&] { return agent.CountEntries() == 0; }));
}

Status Release(Rank& rank, const NodeAgent& agent) {
  return rank.agent.Release(rank.PeerAt(agent.address()), kRequest.key());
}

TEST(NodeAgent, ARankMayReleaseBeforeAnotherHasBegunToReceive) {
  NodeAgent agent("--capacity 1MiB --drain-time 1h");
  Instance prefill = Engine();
  Instance decode = Engine({.tp = 2});
  EXPECT_THAT(Ends(ParkAll(prefill, 1, agent, kRequest)), Each(IsOk()));
  for (const int rank : {0, 1}) {
    EXPECT_THAT(End(decode[rank].Fetch(agent.address(), kRequest)), IsOk());
    EXPECT_EQ(agent.CountEntries(), 1);
    EXPECT_THAT(Release(decode[rank], agent), IsOk());
  }
  EXPECT_TRUE(cli::Eventually([&] { return agent.CountEntries() == 0; }));
  kill(agent.pid(), SIGTERM);
  EXPECT_EQ(agent.ExitStatus(), 0) << "a send is left over";
}

TEST(NodeAgent, DoesNotKeepAClientWaitingForAKeyThatHasGone) {
  const NodeAgent agent;
  Rank client = {*Agent::Create({.instance = cli::NewToolName("client")})};
  client.cache.emplace(client.agent, Engine()->cache->pool().layout());
  EXPECT_THAT(End(client.Fetch(agent.address(), kRequest)), Is(Code::kAborted, "no longer has"));
}

TEST(NodeAgent, WhenFullItRefusesEveryRankAndTheSameCallWorksLater) {
  const NodeAgent agent("--capacity 1MiB --max-requests 1");
  Instance prefill = Engine({.tp = 4});
  Instance decode = Engine();
  const Request second = {2, 50};
  EXPECT_THAT(Ends(ParkAll(prefill, 4, agent, kRequest)), Each(IsOk()));
  EXPECT_THAT(Ends(ParkAll(prefill, 4, agent, second)),
              Each(Is(Code::kResourceExhausted, "is full")));
  EXPECT_THAT(Ends(ParkAll(prefill, 4, agent, kRequest)),
              Each(Is(Code::kAlreadyExists, kRequest.key())));
  EXPECT_THAT(End(decode[0].Fetch(agent.address(), kRequest)), IsOk());
  EXPECT_TRUE(decode.Gained(kRequest));
  agent.Do("rm", "--key " + kRequest.key());
  EXPECT_THAT(Ends(ParkAll(prefill, 4, agent, second)), Each(IsOk()));
  EXPECT_THAT(End(decode[0].Fetch(agent.address(), second)), IsOk());
  EXPECT_TRUE(decode.Gained(second));
}

// Each rank has given its bytes but the last, whose attachment is missing.
std::vector<Transfer> ParkHalfway(Instance& prefill, const NodeAgent& agent) {
  std::vector<Transfer> parks = {
      prefill[0].Park(agent.address(), kRequest),
      prefill[1].Park(agent.address(), kRequest, {.late_attachment = true})};
  for (const Transfer& park : parks)
    EXPECT_TRUE(Eventually([&] { return park.receiver_prefix().has_value(); }));
  return parks;
}

TEST(NodeAgent, NeverServesARequestThatHasHalfArrived) {
  const NodeAgent agent("--capacity 1MiB --max-requests 1");
  Instance prefill = Engine({.tp = 2});
  Instance decode = Engine();
  const Request again = {.id = 2, .tokens = 100, .attempt = 1, .key_of = kRequest.id};
  const Transfer receive = decode[0].Fetch(agent.address(), again);
  const std::vector<Transfer> parks = ParkHalfway(prefill, agent);
  EXPECT_EQ(agent.CountEntries(), 0);
  EXPECT_TRUE(KeepsRunning(parks[0]));
  parks[1].Cancel();
  EXPECT_THAT(Ends(parks), Each(Is(Code::kCancelled)));
  EXPECT_TRUE(KeepsRunning(receive));
  EXPECT_TRUE(decode.IsUnchanged());

  ShowOrderToSanitizer(decode[0].PeerAt(agent.address()));
  EXPECT_THAT(Ends(ParkAll(prefill, 2, agent, again)), Each(IsOk()));
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_TRUE(decode.Gained(again));
}

TEST(NodeAgent, AKeyThatIsArrivingInvitesARetryAndMayBeReleased) {
  const NodeAgent agent;
  Instance prefill = Engine({.tp = 2});
  Instance other = Engine();
  const std::vector<Transfer> parks = ParkHalfway(prefill, agent);
  EXPECT_THAT(Release(other[0], agent), IsOk());
  // The same link carries both, so the release has been seen when this is answered.
  EXPECT_THAT(Ends(ParkAll(other, 1, agent, kRequest)),
              Each(Is(Code::kUnavailable, "still arriving")));
  EXPECT_THAT(parks[1].SetAttachment(""), IsOk());
  EXPECT_THAT(Ends(parks), Each(IsOk()));
  EXPECT_EQ(agent.CountEntries(), 0);
}

TEST(NodeAgent, SigtermRefusesNewRequestsFinishesTheOthersAndExitsWithZero) {
  NodeAgent agent;
  Instance prefill = Engine({.tp = 2});
  Instance other = Engine();
  const std::vector<Transfer> parks = ParkHalfway(prefill, agent);
  kill(agent.pid(), SIGTERM);
  const Request next = {2, 1};
  Status refusal;
  // The first may be taken before the signal is, and the rest are then duplicates.
  EXPECT_TRUE(Eventually([&] {
    return (refusal = End(other[0].Park(agent.address(), next))).code() == Code::kUnavailable;
  }));
  EXPECT_THAT(refusal.message(), HasSubstr("shutting down"));
  EXPECT_THAT(parks[1].SetAttachment("late"), IsOk());
  EXPECT_THAT(Ends(parks), Each(IsOk()));
  EXPECT_EQ(agent.ExitStatus(), 0);
  EXPECT_EQ(std::ranges::count(agent.Stdout(), '\n'), 1);
}

TEST(NodeAgent, ADrainHasAnEndAndAKilledAgentFailsItsParks) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    NodeAgent agent("--capacity 1MiB --drain-time 50ms");
    Instance prefill = Engine({.tp = 2});
    const std::vector<Transfer> parks = ParkHalfway(prefill, agent);
    kill(agent.pid(), signal);
    EXPECT_EQ(agent.ExitStatus(), signal == SIGTERM ? 0 : -1);
    for (const Transfer& park : parks)
      EXPECT_EQ(End(park).remedy(), Remedy::kRecompute) << End(park).ToString();
  }
}

TEST(NodeAgent, RefusesAnotherModel) {
  const NodeAgent agent;
  Instance other;
  EXPECT_THAT(End(other[0].Park(agent.address(), kRequest)),
              Is(Code::kFailedPrecondition, "the model is"));
  EXPECT_EQ(agent.CountEntries(), 0);
}

TEST(Room, UsesItsCapacityAndHasRoomForEveryKindOfGroup) {
  Model model = TinyHybrid();
  model.attention.push_back(
      {.name = "window", .layers = {0}, .key_size = 8, .value_size = 8, .window = 40});
  model.attention.push_back(
      {.name = "compressed", .layers = {2}, .latent_size = 64, .tokens_per_slot = 4});
  constexpr int64_t kCapacity = 16 << 20;
  const Layout layout = *cli::LayoutWithin(kCapacity, model, {}, 3);
  EXPECT_THAT(layout.PoolBytes(),
              testing::AllOf(testing::Le(kCapacity), testing::Gt(0.99 * kCapacity)));
  cli::Room room(layout);
  std::vector<std::shared_ptr<const Selection>> held = {
      *room.Reserve(2001, 0), *room.Reserve(2007, 16), *room.Reserve(2015, 0)};
  EXPECT_THAT(room.Reserve(1, 0).status(), Is(Code::kResourceExhausted, "0 of 3 slots"));
  held.clear();
  for (size_t i = 0; i < layout.groups.size(); ++i)
    EXPECT_EQ(room.free_pages(i), layout.groups[i].pages);
}

}  // namespace
}  // namespace kvhaul::test
