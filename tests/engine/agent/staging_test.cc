// What a peer can see in a staging slot.

#include "tests/engine/agent/instance.h"
#include "tests/support/usage.h"

namespace kvhaul::test {
namespace {

class Staging : public testing::TestWithParam<Backing> {
 protected:
  void SetUp() override {
    if (GetParam() == Backing::kDevice && GpuCount() == 0) GTEST_SKIP() << "there is no GPU";
  }
};

TEST_P(Staging, AChunkHoldsNothingOfAnEarlierRequest) {
  constexpr char kEarlier = 0x11;
  constexpr char kLater = 0x22;
  const Model model{.name = "odd",
                    .layers = 1,
                    .dtype = DType::kUint8,
                    .attention = {{.layers = {0}, .key_size = 5, .value_size = 5}}};
  Instance prefill({model, {}, {.path = Path::kStaged}, GetParam()});
  const char* ring = StagingRing();
  Instance decode({model, {}, {.path = Path::kStaged}});
  for (const auto& [request, byte] : {std::pair(Request{1, 100}, kEarlier), {{2, 1}, kLater}}) {
    Cache& cache = *prefill->cache;
    cache.Fill(byte);
    const Transfer send = *prefill->agent.Send(request.key(), cache.pool(), cache.Select(request));
    ASSERT_THAT(End(decode->Receive(prefill[0], request)), IsOk());
    ASSERT_THAT(End(send), IsOk());
  }
  const std::string row(5, kLater);
  EXPECT_EQ(std::string(ring, 70), row + std::string(59, 0) + row + kEarlier);
}

INSTANTIATE_TEST_SUITE_P(Host, Staging, testing::Values(Backing::kHost));
INSTANTIATE_TEST_SUITE_P(Cuda, Staging, testing::Values(Backing::kDevice));

}  // namespace
}  // namespace kvhaul::test
