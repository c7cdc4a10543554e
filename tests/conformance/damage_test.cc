// One bit of a request is flipped on its way. Each test also shows that it arrives if unchecked.

#include "tests/conformance/damage.h"

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

using testing::StartsWith;

// Both pools are full of it, so that any wrong byte in the destination is the damage.
constexpr char kFiller = 0x6C;

class Damage : public Conformance {
 protected:
  // The paths that read the source's pages have no wire to tap. Instead the bit is flipped where it
  // has landed, while the sender is frozen and so cannot have vouched for it.
  void LandDamaged(Child& prefill, Child& decode, const Request& request) {
    const Request probe{request.id + 1, 1};
    decode.Do(Take{request});
    Move(prefill, decode, probe);  // A link keeps order, so the sender has heard of the request.

    decode.Freeze();
    prefill.Do(Compute{request}, Store{}, Offer{request});
    // Once the sender has answered a later call, it has told the receiver of the offer.
    Decode& witness = StartDecode({});
    EXPECT_THAT(witness.agent.Connect(prefill.address())->Wait(), IsOk());
    prefill.Freeze();
    decode.Thaw();

    decode.Do(Compute{request}, AwaitContents{}, DamageFirstRow{request});
    prefill.Thaw();
  }

  // Long enough for sound chunks to follow the damaged one.
  Transfer ReceiveDamaged(Child& prefill, Decode& decode, const Peer& peer,
                          const Request& request) {
    prefill.Do(Fill{kFiller}, Offer{request});
    decode.cache->Fill(kFiller);
    if (setting_.wire == "tcp" || setting_.wire == "nccl") {
      DamageNextRunReceived(kFiller);
    } else {
      prefill.Do(DamageNextChunk{});
    }
    return decode.Receive(peer, request);
  }
};

using StagedDamage = Damage;

TEST_P(StagedDamage, Case4And21FailsBothSidesByDefault) {
  Child& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request request{1, LongRequest()};
  ASSERT_THAT(End(ReceiveDamaged(prefill, decode, peer, request)), Is(Code::kDataLoss, "checksum"));
  EXPECT_THAT(prefill.Ask(AwaitEnd{request}), Is(Code::kDataLoss, "checksum"));
  decode.cache->Fill(0x33);
  Move(prefill, decode, peer, {2, 100});
}

TEST_P(StagedDamage, Case21ArrivesIfChecksumsAreOff) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({}, {.checksums = Checksums::kNever});
  const Peer peer = *decode.agent.Connect(prefill.address());
  ASSERT_THAT(End(ReceiveDamaged(prefill, decode, peer, {1, 1000})), IsOk());
  EXPECT_THAT(decode.cache->IsAsExpected().message(), StartsWith("1 of the "));
}

using UnstagedDamage = Damage;

TEST_P(UnstagedDamage, Case21FailsBothSidesIfChecksumsAreAlwaysOn) {
  Child& prefill = StartPrefill({});
  Child& decode = StartDecodeChild({}, prefill, {.checksums = Checksums::kAlways});
  const Request request{1, 300};
  LandDamaged(prefill, decode, request);
  EXPECT_THAT(decode.Ask(AwaitEnd{request}), Is(Code::kDataLoss, "checksum"));
  EXPECT_THAT(prefill.Ask(AwaitEnd{request}), Is(Code::kDataLoss, "checksum"));
  decode.Do(Fill{0x33});
  Move(prefill, decode, {3, 300});
}

TEST_P(UnstagedDamage, Case21ArrivesByDefault) {
  Child& prefill = StartPrefill({});
  Child& decode = StartDecodeChild({}, prefill);
  const Request request{1, 300};
  LandDamaged(prefill, decode, request);
  decode.Do(AwaitEnd{request});
  EXPECT_THAT(decode.Ask(Check{}).message(), StartsWith("1 of the "));
}

auto Those(std::vector<Setting> settings, bool staged) {
  std::erase_if(settings, [&](const Setting& setting) { return setting.staged() != staged; });
  return testing::ValuesIn(settings);
}

constexpr testing::PrintToStringParamName kByName;
INSTANTIATE_TEST_SUITE_P(Host, StagedDamage, Those(HostSettings(), /*staged=*/true), kByName);
INSTANTIATE_TEST_SUITE_P(Rdma, StagedDamage, Those(RdmaSettings(), /*staged=*/true), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, StagedDamage, Those(CudaSettings(), /*staged=*/true), kByName);
INSTANTIATE_TEST_SUITE_P(Host, UnstagedDamage, Those(HostSettings(), /*staged=*/false), kByName);
INSTANTIATE_TEST_SUITE_P(Rdma, UnstagedDamage, Those(RdmaSettings(), /*staged=*/false), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, UnstagedDamage, Those(CudaSettings(), /*staged=*/false), kByName);

}  // namespace
}  // namespace kvhaul::test
