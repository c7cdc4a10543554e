// Peers that are many, late, absent or not kvhaul at all.

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>

#include "base/descriptor.h"
#include "tests/engine/agent/instance.h"
#include "tests/support/ports.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;
using testing::Each;

constexpr Request kRequest{1, 100};

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Descriptor NewSocket() {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (fd < 0) Die({Code::kInternal, "cannot open a socket"});
  return Descriptor(fd);
}

Descriptor ConnectTo(const Agent& agent) {
  Descriptor connection = NewSocket();
  const std::string& name = agent.address();
  sockaddr_in address = Loopback(std::stoi(name.substr(name.rfind(':') + 1)));
  EXPECT_EQ(connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  return connection;
}

Transfer ReceiveFrom(const Peer& peer, Rank& rank, const Request& request) {
  return *rank.agent.Receive(peer, request.key(), rank.cache->pool(), rank.cache->Select(request));
}

TEST(Peers, DescribeThemselves) {
  Instance prefill({.layout = {.tp = 2}});
  Instance decode;
  const Result<PeerInfo> info = decode->PeerAt(prefill[0]).Describe();
  ASSERT_THAT(info.status(), IsOk());
  EXPECT_THAT(info->instance, testing::StartsWith("instance-"));
  EXPECT_EQ(info->ranks, 2);
  EXPECT_TRUE(info->same_machine);
  EXPECT_EQ(info->wire, "shm");
}

TEST(Peers, OfDifferentShapesAreServedAtOnce) {
  Instance hub({.layout = {.tp = 2}});
  Instance wide({.layout = {.tp = 4, .page_size = 1}, .agent = {.path = Path::kStaged}});
  Instance deep({.layout = {.pp = 2, .page_size = 64, .format = "trtllm"}});
  // All sends come first, since each rewrites its whole pool.
  const std::vector<std::vector<Transfer>> all = {
      wide.Send({1, 100}),        deep.Send({2, 70}),          hub.Send({3, 33}),
      hub.Send({4, 200}),         hub.Receive(wide, {1, 100}), hub.Receive(deep, {2, 70}),
      wide.Receive(hub, {3, 33}), deep.Receive(hub, {4, 200})};
  for (const std::vector<Transfer>& transfers : all) EXPECT_THAT(Ends(transfers), Each(IsOk()));
  for (const int rank : {0, 1}) hub[rank].cache->Expect({1, 100});
  EXPECT_TRUE(hub.Gained({2, 70}));
  EXPECT_TRUE(wide.Gained({3, 33}));
  EXPECT_TRUE(deep.Gained({4, 200}));
}

TEST(Peers, Case15MayStartAfterDecodeAndStallNoOtherMeanwhile) {
  Instance decode;
  Instance punctual;
  const std::string address = FreeAddress();
  const Transfer receive = ReceiveFrom(*decode->agent.Connect(address), decode[0], kRequest);
  Move(punctual, decode, {2, 50});
  EXPECT_TRUE(KeepsRunning(receive));

  Instance late({.layout = {.tp = 2}, .agent = {.listen = address}});
  EXPECT_THAT(Ends(late.Send(kRequest)), Each(IsOk()));
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_TRUE(decode.Gained(kRequest));
}

TEST(Peers, Case15AnUnreachableOneIsNamed) {
  Instance decode;
  const std::string address = FreeAddress();
  const Peer peer = *decode->agent.Connect(address, {.timeout = milliseconds(100)});
  EXPECT_THAT(peer.Wait(), Is(Code::kUnavailable, address));
  EXPECT_THAT(End(ReceiveFrom(peer, decode[0], kRequest)), Is(Code::kUnavailable, address));
  EXPECT_TRUE(decode.IsUnchanged());
}

TEST(Addresses, BadOnesAreRefused) {
  Agent agent = *Agent::Create();
  for (const std::string address : {"127.0.0.1", "127.0.0.1:65536", "127.0.0.1:http", "[::1"}) {
    EXPECT_THAT(agent.Connect(address).status(), Is(Code::kInvalidArgument, address));
  }
  const Status taken = Agent::Create({.listen = agent.address()}).status();
  EXPECT_FALSE(taken.ok());
  EXPECT_THAT(taken.message(), testing::HasSubstr(agent.address()));
}

TEST(Addresses, Case24Ipv6Loopback) {
  const Descriptor probe(socket(AF_INET6, SOCK_STREAM, 0));
  sockaddr_in6 loopback{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  if (!probe.valid() ||
      bind(probe.get(), reinterpret_cast<sockaddr*>(&loopback), sizeof(loopback)) != 0) {
    GTEST_SKIP() << "this machine has no IPv6 loopback";
  }
  const AgentOptions options{.listen = "[::1]:0", .path = Path::kStaged};
  Instance prefill({.layout = {.tp = 2}, .agent = options});
  Instance decode({.agent = options});
  for (const int rank : {0, 1}) {
    EXPECT_THAT(prefill[rank].agent.address(), testing::StartsWith("[::1]:"));
  }
  Move(prefill, decode, kRequest);
}

class Noise : public testing::TestWithParam<std::pair<std::string, std::string>> {};

TEST_P(Noise, LeavesTheAgentServing) {
  const std::string& noise = GetParam().second;
  Instance prefill;
  Instance connected;
  Instance newcomer;
  Move(prefill, connected, kRequest);
  const auto make_noise = [&] {
    Descriptor connection = ConnectTo(prefill->agent);
    EXPECT_EQ(send(connection.get(), noise.data(), noise.size(), MSG_NOSIGNAL), noise.size());
    return connection;
  };
  make_noise();
  const Descriptor lingering = make_noise();
  Move(prefill, newcomer, {2, 50});
  Move(prefill, connected, {3, 50});
}

std::vector<std::pair<std::string, std::string>> Noises() {
  std::string random(4096, '\0');
  std::ranges::generate(random, std::mt19937(1));
  return {{"PortScan", ""},
          {"HttpProbe", "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"},
          {"Truncated", "\x01"},
          {"Zeros", std::string(4096, '\0')},
          {"Random", random}};
}

INSTANTIATE_TEST_SUITE_P(Case22, Noise, testing::ValuesIn(Noises()),
                         [](const auto& noise) { return noise.param.first; });

TEST(Case22, NoiseThatStaysIsClosedAndLoggedButAQuietPeerIsNot) {
  Instance prefill;
  Instance decode;
  const Transfer waiting = decode->Receive(prefill[0], kRequest);
  testing::internal::CaptureStderr();
  std::map<std::string, Descriptor> connections;
  for (const auto& [name, noise] : Noises()) {
    const int socket = (connections[name] = ConnectTo(prefill->agent)).get();
    EXPECT_EQ(send(socket, noise.data(), noise.size(), MSG_NOSIGNAL), noise.size());
  }
  for (const auto& [name, connection] : connections) {
    pollfd end = {.fd = connection.get(), .events = POLLRDHUP};
    EXPECT_EQ(TEMP_FAILURE_RETRY(poll(&end, 1, milliseconds(kPatience).count())), 1) << name;
  }
  EXPECT_THAT(Ends({prefill->Send(kRequest), waiting}), Each(IsOk()));
  {
    const Agent stopped = std::move(prefill->agent);
  }  // Its log is then complete.
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::HasSubstr("did not speak its protocol, the last from 127.0.0.1:"));
}

void ExpectUnavailable(Path source, Path forced, const std::string& reason) {
  Instance prefill({.agent = {.path = source}});
  Instance decode({.agent = {.path = forced}});
  const std::vector ends = Ends({prefill->Send(kRequest), decode->Receive(prefill[0], kRequest)});
  EXPECT_THAT(ends, Each(Is(Code::kFailedPrecondition,
                            std::string(NameOf(forced)) + " path is not available", reason)));
  EXPECT_TRUE(decode.IsUnchanged());
}

TEST(ForcedPath, DirectNeedsRdma) {
  ExpectUnavailable(Path::kAuto, Path::kDirect, "the link is not RDMA");
}

TEST(ForcedPath, MappedNeedsASourceThatShares) {
  ExpectUnavailable(Path::kStaged, Path::kMapped, "forced to the staged path");
}

TEST(ForcedPath, NcclNeedsGpuMemory) {
  const Status status = Agent::Create({.path = Path::kNccl}).status();
  if (status.ok()) {
    ExpectUnavailable(Path::kAuto, Path::kNccl, "GPU memory");
  } else {
    EXPECT_THAT(status, Is(Code::kFailedPrecondition, "the nccl path is not available: "));
  }
}

}  // namespace
}  // namespace kvhaul::test
