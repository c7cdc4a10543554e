// Many requests at once, and a receiver that cannot keep up.

#include <random>

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

TEST_P(Conformance, Case17MovesThousandsOfRequestsAtOnceWithAHugeOneAmongThem) {
  const int count = setting_.rdma() ? 100 : 2000;
  std::mt19937 random(1);
  std::vector<Request> requests;
  Shape shape{.page_size = 4, .tokens = 0, .requests = count};
  for (int id = 0; id < count; ++id) {
    const int64_t longest = id % (count / 4) == 0 ? LongRequest() / 4 : 8;
    const int64_t tokens = std::uniform_int_distribution<int64_t>(1, longest)(random);
    requests.push_back({id, id == 2 ? LongRequest() : tokens});
    shape.tokens += requests.back().tokens;
  }
  Child& prefill = StartPrefill(shape);
  Decode& decode = StartDecode(shape);
  const Peer peer = *decode.agent.Connect(prefill.address());
  for (const Request& request : requests) prefill.Do(Compute{request});
  prefill.Do(Store{});

  // Half wait for their receive, and half for their send. None starts until all are there.
  for (int id = 0; id < count; id += 2) prefill.Do(Offer{requests[id]});
  prefill.Freeze();
  std::vector<Transfer> receives;
  receives.reserve(count);
  for (const Request& request : requests) receives.push_back(decode.Receive(peer, request));
  prefill.Thaw();
  for (int id = count - 1; id > 0; id -= 2) prefill.Do(Offer{requests[id]});

  for (const Request& request : requests) {
    ASSERT_NO_FATAL_FAILURE(Finish(decode, receives[request.id], request));
    prefill.Do(AwaitEnd{request});
  }
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

TEST_P(Conformance, Case13And17AFrozenReceiverStallsNoOtherNorACancelAndTakesBoundedMemory) {
  constexpr int64_t kSendRingBytes = 64 * kMiB;
  Child& prefill = StartPrefill(RoomForLongRequest());
  Child& frozen = StartDecodeChild(RoomForLongRequest(), prefill);
  Decode& healthy = StartDecode(RoomForLongRequest());
  const Peer peer = *healthy.agent.Connect(prefill.address());
  const Request huge{1, LongRequest()};
  // Connecting NCCL may wait for the whole GPU, so it cannot come after the freeze.
  ASSERT_NO_FATAL_FAILURE(Move(prefill, healthy, peer, {2, 100}));
  Move(prefill, frozen, {3, 100});
  prefill.Do(Compute{huge}, Store{});
  const Usage before = prefill.Measure();

  // Far more than the ring holds, all of it in the same pages.
  std::vector backlog(4 * kSendRingBytes / healthy.cache->pool().layout().RequestBytes(huge.tokens),
                      huge);
  for (size_t i = 0; i < backlog.size(); ++i) {
    backlog[i].attempt = i + 1;
    prefill.Do(Offer{.request = backlog[i], .late_attachment = true});
  }
  prefill.Freeze();
  for (const Request& request : backlog) frozen.Do(Take{request});
  prefill.Thaw();
  frozen.Do(AwaitFirstRow{huge});
  frozen.Freeze();

  ASSERT_NO_FATAL_FAILURE(Move(prefill, healthy, peer, huge));
  const Usage after = prefill.Measure();
  EXPECT_LT(after.heap_bytes - before.heap_bytes, kSendRingBytes);
  EXPECT_LT(after.resident_bytes - before.resident_bytes, 2 * kSendRingBytes);
  EXPECT_THAT(prefill.Ask(Cancel{backlog.front()}), Is(Code::kCancelled));
  frozen.Thaw();
  EXPECT_THAT(frozen.Ask(AwaitEnd{backlog.front()}), Is(Code::kCancelled));
}

}  // namespace
}  // namespace kvhaul::test
