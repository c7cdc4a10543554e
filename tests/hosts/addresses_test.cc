// Hosts with several addresses, with IPv6, and behind address translation.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/hosts/two_hosts.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;

Setting Named(std::string_view name, const std::vector<Setting>& settings) {
  return *std::ranges::find(settings, name, &Setting::name);
}

int64_t BytesReceivedOn(const std::string& link) {
  int64_t bytes = 0;
  std::ifstream("/sys/class/net/" + link + "/statistics/rx_bytes") >> bytes;
  return bytes;
}

class TwoRanks : public TwoHosts {
 protected:
  // From a leader on `wire` and a rank 1 with these options.
  void MoveFromTwoRanks(Decode& decode, StartAgent second_options) {
    Child& leader = StartPrefill({.tp = 2}, {.listen = Text("10.78.0.1:0")});
    second_options.rank = 1;
    second_options.leader = Text(leader.address());
    Child& second = StartPrefill({.tp = 2}, second_options);
    second.Do(Compute{kRequest}, Store{}, Offer{kRequest});
    Move(leader, decode, *decode.agent.Connect(leader.address()), kRequest);
  }

  static int64_t BytesOfARank() { return Shape{.tp = 2}.OfRank(0).RequestBytes(kRequest.tokens); }

  static constexpr Request kRequest{1, 1000};
};

class Interfaces : public TwoRanks {
 protected:
  void SetUp() override { Use({.path = Path::kStaged, .wire = "tcp", .ucx_tls = "tcp"}); }
};

TEST_F(Interfaces, Case24EachRankSendsOnTheInterfaceThatItListensOn) {
  const int64_t on_wire = BytesReceivedOn("wire");
  const int64_t on_spare = BytesReceivedOn("spare");
  MoveFromTwoRanks(StartDecode({}, {.listen = Text("0.0.0.0:0")}), {.listen = Text("10.78.1.1:0")});
  EXPECT_GE(BytesReceivedOn("wire") - on_wire, BytesOfARank());
  EXPECT_GE(BytesReceivedOn("spare") - on_spare, BytesOfARank());
}

TEST_F(Interfaces, Case24AReceiverIsToldThatItListensOnTheWrongInterface) {
  Child& prefill = StartPrefill({}, {.listen = Text("10.78.0.1:0")});
  Decode& decode = StartDecode({}, {.listen = Text("10.78.1.2:0")});
  EXPECT_THAT(decode.agent.Connect(prefill.address())->Wait(),
              Is(Code::kFailedPrecondition, "uses spare", "through wire"));
}

class Addresses : public TwoRanks, public testing::WithParamInterface<Setting> {
 protected:
  void SetUp() override { Use(GetParam()); }
};

TEST_P(Addresses, Case24ARankThatListensEverywhereIsReachedWhereItAdvertises) {
  const Firewall closed_on_wire(
      "chain in { type filter hook input priority 0; ip daddr 10.78.0.1 tcp dport 7701 drop; }");
  MoveFromTwoRanks(StartDecode({}, {.listen = Text("0.0.0.0:0")}),
                   {.listen = Text("0.0.0.0:7701"), .advertise = Text("10.78.1.1:0")});
}

class Ipv6 : public Addresses {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/proc/net/if_inet6")) GTEST_SKIP() << "this kernel has no IPv6";
    Addresses::SetUp();
  }

  const Firewall no_ipv4_{
      "chain in { type filter hook input priority 0; meta nfproto ipv4 drop; }"};
};

// NCCL picks its own addresses, once in a process.
TEST_P(Ipv6, Case24ARequestMoves) {
  launcher_ = {kOnHost, "prefill", "env", "NCCL_SOCKET_FAMILY=AF_INET6"};
  Child& prefill = StartPrefill({}, {.listen = Text("[fd78::1]:0")});
  launcher_ = {"env", "NCCL_SOCKET_FAMILY=AF_INET6"};
  Move(prefill, StartDecodeChild({}, prefill, {.listen = Text("[fd78::2]:0")}), kRequest);
}

using NcclOnIpv4 = Ipv6;

TEST_P(NcclOnIpv4, Case13And24BothSidesGiveUpOnPeersThatOnlyNcclCannotReach) {
  const milliseconds usual = AgentOptions().silence_limit;
  Child& prefill = StartPrefill({}, {.listen = Text("[fd78::1]:0"), .silence_limit = usual});
  Decode& decode = StartDecode({}, {.listen = Text("[fd78::2]:0"), .silence_limit = usual});
  prefill.Do(Compute{kRequest}, Store{}, Offer{kRequest});
  const Transfer receive = decode.Receive(*decode.agent.Connect(prefill.address()), kRequest);
  EXPECT_THAT(receive.WaitFor(2 * kPatience), testing::Optional(Is(Code::kDataLoss)));
  EXPECT_THAT(prefill.Ask(AwaitEnd{kRequest}), Is(Code::kDataLoss));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

// It has the public address 10.78.2.1, with two ports under other numbers. Its private address
// cannot be reached.
class Container : public Addresses {
 protected:
  // Both sides need this. Otherwise, having met, UCX connects again to the private address.
  Container() { setenv("UCX_CM_USE_ALL_DEVICES", "n", 1); }
  ~Container() override { unsetenv("UCX_CM_USE_ALL_DEVICES"); }

  const Firewall translation_{
      "chain private { type filter hook prerouting priority -200; ip daddr 172.17.0.2 drop; }; "
      "chain in { type nat hook prerouting priority -100; "
      "ip daddr 10.78.2.1 tcp dport 9000 dnat ip to 172.17.0.2:7700; "
      "ip daddr 10.78.2.1 tcp dport 9001 dnat ip to 172.17.0.2:7701; "
      "ip daddr 10.78.2.1 dnat ip to 172.17.0.2; }; "
      "chain out { type nat hook postrouting priority 100; "
      "ip saddr 172.17.0.2 snat ip to 10.78.2.1; }"};
};

TEST_P(Container, Case24ItsRanksAreReachedAtItsPublicAddress) {
  launcher_ = {kOnHost, "container"};
  Child& leader = StartPrefill(
      {.tp = 2}, {.listen = Text("0.0.0.0:7700"), .advertise = Text("10.78.2.1:9000")});
  Child& second = StartPrefill({.tp = 2}, {.rank = 1,
                                           .leader = Text("172.17.0.2:7700"),
                                           .listen = Text("172.17.0.2:7701"),
                                           .advertise = Text("10.78.2.1:9001")});
  Decode& decode = StartDecode({}, {.listen = Text("10.78.0.2:0")});
  second.Do(Compute{kRequest}, Store{}, Offer{kRequest});
  Move(leader, decode, *decode.agent.Connect(leader.address()), kRequest);
}

TEST_P(Container, Case24ItsReceiverReachesOut) {
  launcher_ = {};  // On our own host.
  Child& prefill = StartPrefill({}, {.listen = Text("10.78.0.2:0")});
  launcher_ = {kOnHost, "container"};
  Child& decode = StartDecodeChild({}, prefill, {.listen = Text("172.17.0.2:0")});
  Move(prefill, decode, kRequest);
}

INSTANTIATE_TEST_SUITE_P(Host, Addresses, testing::ValuesIn(HostSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, Addresses, testing::ValuesIn(CudaSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Host, Ipv6, testing::ValuesIn(HostSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, Ipv6, testing::ValuesIn(CudaSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, NcclOnIpv4, testing::Values(Named("Nccl", CudaSettings())),
                         testing::PrintToStringParamName());
// UCX keeps to TCP there, so nothing is staged over shared memory or CUDA IPC. NCCL would dial the
// private address, and fail as in NcclOnIpv4.
INSTANTIATE_TEST_SUITE_P(Host, Container,
                         testing::Values(Named("MappedShm", HostSettings()),
                                         Named("StagedTcp", HostSettings())),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, Container,
                         testing::Values(Named("MappedIpc", CudaSettings()),
                                         Named("MappedFromHost", CudaSettings()),
                                         Named("StagedTcp", CudaSettings())),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kvhaul::test
