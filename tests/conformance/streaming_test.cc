// Sends that are published layer by layer, on every path.

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

constexpr int kLastLayer = 3;

TEST_P(Conformance, ALayerLandsWhenItIsPublishedAndNoSooner) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Request request{1, 300};
  prefill.Do(Compute{request}, Store{}, OfferByLayer{request});
  const Transfer receive = decode.Receive(*decode.agent.Connect(prefill.address()), request);
  for (int layer = 0; layer <= kLastLayer; ++layer) {
    EXPECT_EQ(receive.landed_layers(), layer);
    prefill.Do(Publish{layer});
    ASSERT_TRUE(Eventually([&] { return receive.landed_layers() > layer; })) << layer;
  }
  ASSERT_NO_FATAL_FAILURE(Finish(decode, receive, request));
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

// The cancel follows the publication at once, so it meets bytes at every stage of their way.
TEST_P(Conformance, Case1NoByteLandsAfterACancelInMidFlight) {
  Child& prefill = StartPrefill(RoomForLongRequest());
  Decode& decode = StartDecode(RoomForLongRequest());
  const Peer peer = *decode.agent.Connect(prefill.address());
  const Request request{1, LongRequest()};
  prefill.Do(Compute{request}, Store{}, OfferByLayer{request}, Publish{0});
  const Transfer receive = decode.Receive(peer, request);
  ASSERT_TRUE(Eventually([&] { return receive.landed_layers() > 0; }));

  prefill.Do(Publish{kLastLayer - 1});
  receive.Cancel();
  ASSERT_THAT(End(receive), Is(Code::kCancelled));
  EXPECT_LE(receive.landed_layers(), kLastLayer);
  decode.cache->Fill(0x33);
  prefill.Do(Publish{kLastLayer});
  EXPECT_FALSE(prefill.Ask(AwaitEnd{request}).ok());
  Move(prefill, decode, peer, {2, 100});  // Behind whatever was still on its way.
}

}  // namespace
}  // namespace kvhaul::test
