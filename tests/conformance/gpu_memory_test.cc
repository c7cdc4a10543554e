// A mapped GPU pool stays allocated until its last reader lets go of it.

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

class GpuMemory : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    launcher_ = {"env"};  // A process from an earlier test would bring its CUDA context along.
  }

  // Maps the pool, and leaves a transfer from it in flight.
  Transfer BeginMapped(Child& prefill, Decode& decode, const Peer& peer) {
    Move(prefill, decode, peer, {1, 100});
    return Begin(prefill, decode, peer, {2, 100});
  }

  // It dwarfs whatever else is allocated on first use.
  const Shape large_{.tokens = 1 << 18};
  const int64_t half_a_pool_ = large_.OfRank(0).PoolBytes() / 2;
};

TEST_P(GpuMemory, Case19And23ComesBackWhenAMappedPoolIsUnregistered) {
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  const int64_t free_bytes = FreeGpuBytes();
  prefill.Do(Register{.shape = large_, .backing = setting_.from});
  const Transfer interrupted = BeginMapped(prefill, decode, peer);
  ASSERT_LT(FreeGpuBytes(), free_bytes - half_a_pool_);

  prefill.Do(Unregister{});
  ASSERT_THAT(End(interrupted), Is(Code::kCancelled, "unregistered"));
  EXPECT_TRUE(Eventually([&] { return FreeGpuBytes() > free_bytes - half_a_pool_; }));
  decode.cache->Fill(0x33);
  prefill.Do(Register{.backing = setting_.from});
  Move(prefill, decode, peer, {3, 100});
}

TEST_P(GpuMemory, Case12And14And19ComesBackWhenAMappedSenderIsKilled) {
  Decode& decode = StartDecode({});
  const int64_t free_bytes = FreeGpuBytes();
  Child& doomed = StartPrefill(large_);
  const Peer peer = *decode.agent.Connect(doomed.address());
  const Transfer interrupted = BeginMapped(doomed, decode, peer);
  ASSERT_LT(FreeGpuBytes(), free_bytes - half_a_pool_);

  doomed.Kill();
  ASSERT_THAT(End(interrupted), Is(Code::kDataLoss, "lost"));
  EXPECT_TRUE(Eventually([&] { return FreeGpuBytes() > free_bytes - half_a_pool_; }));
  decode.cache->Fill(0x33);
  Move(StartPrefill({}, {.listen = Text(doomed.address())}), decode, peer, {3, 100});
}

INSTANTIATE_TEST_SUITE_P(Cuda, GpuMemory,
                         testing::Values(Setting{"Allocated", Path::kMapped, "cuda_ipc",
                                                 Backing::kDevice, Backing::kDevice},
                                         Setting{"Vmm", Path::kMapped, "cuda_ipc", Backing::kOwnVmm,
                                                 Backing::kDevice}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kvhaul::test
