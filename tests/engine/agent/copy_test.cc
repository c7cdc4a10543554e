// Copies between two pools of one process.

#include "tests/engine/agent/instance.h"

namespace kvhaul::test {
namespace {

constexpr Request kRequest{1, 100};

Status CopyRequest(Instance& from, Instance& to, const Request& request) {
  from->cache->Expect(kRequest);
  from->cache->Store();
  Status status = Copy(from->cache->pool(), from->cache->Select(kRequest), to->cache->pool(),
                       to->cache->Select(request));
  if (from->cache->on_device() || to->cache->on_device()) CheckCuda(cudaStreamSynchronize(nullptr));
  return status;
}

void ExpectCopy(Backing from_backing, Backing to_backing) {
  Instance from({.backing = from_backing});
  Instance to({.layout = {.page_size = 5, .format = "trtllm"}, .backing = to_backing});
  const Request with_prefix{kRequest.id, kRequest.tokens, 23};
  EXPECT_THAT(CopyRequest(from, to, with_prefix), IsOk());
  EXPECT_TRUE(to.Gained(with_prefix));
  EXPECT_THAT(CopyRequest(from, to, kRequest), IsOk());
  EXPECT_TRUE(to.Gained(kRequest));
}

TEST(LocalCopy, ChangesFormatOnTheHost) { ExpectCopy(Backing::kOwnHost, Backing::kHost); }

TEST(LocalCopy, RefusesPoolsThatCannotServe) {
  Instance whole;
  Instance half({.layout = {.tp = 2}});
  EXPECT_THAT(CopyRequest(half, whole, kRequest),
              Is(Code::kFailedPrecondition, "no source rank holds"));
  EXPECT_THAT(CopyRequest(whole, half, {1, 99}), Is(Code::kFailedPrecondition, "100", "99"));
  EXPECT_TRUE(half.IsUnchanged());
}

TEST(CudaLocalCopy, ChangesFormatInEveryDirection) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  ExpectCopy(Backing::kDevice, Backing::kOwnDevice);
  ExpectCopy(Backing::kDevice, Backing::kPinned);
  ExpectCopy(Backing::kPinned, Backing::kDevice);
  Instance device({.backing = Backing::kDevice});
  Instance host;
  EXPECT_THAT(CopyRequest(device, host, kRequest), Is(Code::kInvalidArgument, "must be pinned"));
}

}  // namespace
}  // namespace kvhaul::test
