// Links that are cut. With RDMA, see on_rdma_wire.sh.

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/hosts/two_hosts.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;

constexpr char kDropEverything[] =
    "chain in { type filter hook input priority 0; policy drop; }; "
    "chain out { type filter hook postrouting priority 0; policy drop; }";

// Every packet is lost, without a sign, for as long as this lives. The guest has no firewall.
class Cut {
 public:
  explicit Cut(const Setting& setting) {
    if (setting.rdma()) {
      BlackHoles("add");
    } else {
      firewall_.emplace(kDropEverything);
    }
  }
  ~Cut() {
    if (!firewall_) BlackHoles("delete");
  }

 private:
  static void BlackHoles(const char* verb) {
    for (const char* link : {"prefill", "decode"})
      Shell(absl::StrCat("ip rule ", verb, " priority 1 iif ", link, " blackhole"));
  }

  std::optional<Firewall> firewall_;
};

// The hosts share their memory, so on two of the paths the bytes could still flow.
class CutLink : public TwoHosts, public testing::WithParamInterface<Setting> {
 protected:
  void SetUp() override {
    Use(GetParam());
    if (!setting_.rdma()) return;
    if (!std::filesystem::exists("/sys/class/infiniband/rxe_prefill"))
      GTEST_SKIP() << "it cuts only the link of on_rdma_wire.sh";
    launcher_ = {"env", "UCX_NET_DEVICES=prefill,rxe_prefill:1"};
  }

  // The fault lasts as long as what `strike` returns.
  void ExpectBothSidesToGiveUp(auto strike, const char* cause) {
    Child& prefill = StartPrefill(RoomForLongRequest(),
                                  {.listen = prefill_address_, .silence_limit = kShortSilence});
    Decode& decode = StartDecode(RoomForLongRequest(),
                                 {.listen = decode_address_, .silence_limit = kShortSilence});
    const Peer peer = *decode.agent.Connect(prefill.address());
    const Request request{1, LongRequest()};
    const Transfer receive = Begin(prefill, decode, peer, request);
    {
      const auto fault = strike();
      ASSERT_THAT(End(receive), Is(Code::kDataLoss, cause));
      decode.cache->Fill(0x33);
      EXPECT_THAT(prefill.Ask(AwaitEnd{request}), Is(Code::kDataLoss, cause));
    }
    Move(prefill, decode, peer, {2, 100});
  }

  const Text prefill_address_{"10.78.0.1:0"};
  const Text decode_address_{"10.78.0.2:0"};
};

TEST_P(CutLink, Case13BothSidesGiveUpAndNothingLandsWhenItHeals) {
  ExpectBothSidesToGiveUp([&] { return Cut(setting_); }, "no sign of life");
}

TEST_P(CutLink, Case1And13ACancelDoesNotWaitAndNothingLandsWhenItHeals) {
  Child& prefill = StartPrefill(RoomForLongRequest(), {.listen = prefill_address_});
  Decode& decode = StartDecode(RoomForLongRequest(), {.listen = decode_address_});
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request request{1, LongRequest()};
  const Transfer receive = Begin(prefill, decode, peer, request);
  {
    const Cut cut(setting_);
    receive.Cancel();
    ASSERT_THAT(End(receive), Is(Code::kCancelled));
    decode.cache->Fill(0x33);
    EXPECT_THAT(prefill.Ask(CancelAndOverwrite{request}), Is(Code::kCancelled));
  }
  Move(prefill, decode, peer, {2, 100});
}

using FirewalledLink = CutLink;

TEST_P(FirewalledLink, Case15ConnectingGoesOnUntilItHeals) {
  Child& prefill = StartPrefill({}, {.listen = prefill_address_});
  Decode& decode = StartDecode({}, {.listen = decode_address_});
  std::optional<Firewall> cut(kDropEverything);
  const Peer peer = *decode.agent.Connect(prefill.address());
  EXPECT_THAT(decode.agent.Connect(prefill.address(), {.timeout = milliseconds(200)})->Wait(),
              Is(Code::kUnavailable, prefill.address()));
  cut.reset();
  Move(prefill, decode, peer, {1, 100});
}

using RdmaWire = CutLink;

// A device that loses its hardware address fails its next send, as a NIC's last retry does.
class LostAddresses {
 public:
  LostAddresses() { UseSeries(1); }
  ~LostAddresses() { UseSeries(0); }

 private:
  static void UseSeries(int series) {
    Shell(absl::StrCat("ip link set prefill address 02:00:00:00:0", series, ":01"));
    Shell(absl::StrCat("ip link set decode address 02:00:00:00:0", series, ":02"));
  }
};

TEST_P(RdmaWire, Case13SendsThatFailEndBothSidesAndTheNextLinkWorks) {
  ExpectBothSidesToGiveUp([] { return LostAddresses(); }, "the connection failed");
}

TEST_P(RdmaWire, Case24ASenderThatListensEverywhereIsReachedWhereItAdvertises) {
  Child& prefill =
      StartPrefill({}, {.listen = Text("0.0.0.0:7701"), .advertise = prefill_address_});
  Decode& decode = StartDecode({}, {.listen = Text("0.0.0.0:0")});
  EXPECT_EQ(prefill.address(), "10.78.0.1:7701");
  Move(prefill, decode, *decode.agent.Connect(prefill.address()), {1, 100});
}

TEST_P(RdmaWire, Case24ARequestMovesOnALinkWithOnlyIpv6) {
  launcher_ = {"env", "UCX_NET_DEVICES=prefill6,rxe_prefill6:1"};
  Child& prefill = StartPrefill({}, {.listen = Text("[fd78::1]:0")});
  launcher_ = {"env", "UCX_NET_DEVICES=decode6,rxe_decode6:1"};
  const Request request{1, 300};
  Move(prefill, StartDecodeChild({}, prefill, {.listen = Text("[fd78::2]:0")}), request);
  EXPECT_GE(std::ranges::max(MostBytesByNic()), Shape().OfRank(0).RequestBytes(request.tokens));
}

INSTANTIATE_TEST_SUITE_P(Host, CutLink, testing::ValuesIn(HostSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Host, FirewalledLink, testing::ValuesIn(HostSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, CutLink, testing::ValuesIn(CudaSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, FirewalledLink, testing::ValuesIn(CudaSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rdma, CutLink, testing::ValuesIn(RdmaSettings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rdma, RdmaWire, testing::ValuesIn(RdmaSettings()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kvhaul::test
