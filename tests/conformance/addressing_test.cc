// Unaligned bases, rows of odd lengths, and offsets that do not fit 32 bits, between processes.
// engine/agent/addressing_test.cc has the last two for RDMA, and huge host pools in little memory.

#include "tests/conformance/huge_pool.h"
#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

// Memory of the caller's, wherever the path can take it.
Setting AtUnalignedBases(Setting setting) {
  const auto own = [](Backing backing) {
    return backing == Backing::kDevice ? Backing::kOwnDevice : Backing::kOwnHost;
  };
  if (setting.path != Path::kMapped || setting.from != Backing::kHost) {
    setting.from = own(setting.from);
  }
  setting.to = own(setting.to);
  return setting;
}

TEST_P(Conformance, Case9And10MovesExactlyTheSelectedRowsAtUnalignedBases) {
  setting_ = AtUnalignedBases(setting_);
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({.page_size = 7});
  const Peer peer = *decode.agent.Connect(prefill.address());
  for (const Request& request : {Request{1, 96, 37}, Request{2, 50, 50}, Request{3, 1}}) {
    const Request whole{request.id, request.tokens};
    prefill.Do(Compute{whole}, Store{}, Offer{whole});
    ASSERT_NO_FATAL_FAILURE(Finish(decode, decode.Receive(peer, request), request));
    EXPECT_TRUE(decode.cache->IsAsExpected()) << request.key();
  }
}

class OddPools : public Conformance {};

TEST_P(OddPools, Case10RowsOfOddLengthsAtUnalignedBases) {
  setting_ = AtUnalignedBases(setting_);
  const int64_t room = RoomForLongRequest().tokens;
  Child& prefill = StartPrefill({.odd_rows = true, .tokens = room});
  Decode& decode = StartDecode({.odd_rows = true, .page_size = 7, .tokens = room});
  Move(prefill, decode, *decode.agent.Connect(prefill.address()), {1, LongRequest()});
}

class HugePools : public Conformance {};

TEST_P(HugePools, Case10PagesBeyond2And4GiB) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Request request{1};
  prefill.Do(OfferFromHugePool{request, setting_.from});
  const HugePool huge = HugePool::Blank(decode.agent, setting_.to);
  const Peer peer = *decode.agent.Connect(prefill.address());

  const Transfer receive =
      *decode.agent.Receive(peer, request.key(), huge.pool(), huge.selection());
  ASSERT_THAT(End(receive), IsOk());
  EXPECT_THAT(receive.stats().paths, testing::ElementsAre(Took(setting_.path, setting_.wire)));
  EXPECT_TRUE(huge.HoldsRequest());
  prefill.Do(AwaitEnd{request});
}

constexpr testing::PrintToStringParamName kByName;
INSTANTIATE_TEST_SUITE_P(Host, OddPools, testing::ValuesIn(HostSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, OddPools, testing::ValuesIn(CudaSettings()), kByName);
INSTANTIATE_TEST_SUITE_P(Cuda, HugePools, testing::ValuesIn(CudaSettings()), kByName);

}  // namespace
}  // namespace kvhaul::test
