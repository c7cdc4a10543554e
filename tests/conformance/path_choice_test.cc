// Which path a pool's memory allows between two processes, and what is reported if it is a slow
// one.

#include <linux/tcp.h>
#include <netinet/in.h>

#include <filesystem>

#include "tests/conformance/rig.h"

namespace kvhaul::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Not;

// 8 MiB, which is several VMM handles.
constexpr int64_t kTokens = 4001;

class PathChoice : public Rig {
 protected:
  // The paths by which a request arrives, with every byte checked.
  std::vector<PathStats> PathsTaken(const Shape& shape = {.tokens = kTokens}) {
    const Request request{1, shape.tokens};
    Child& prefill = StartPrefill(shape);
    Decode& decode = StartDecode(shape);
    prefill.Do(Compute{request}, Store{}, Offer{request});
    const Transfer receive = decode.Receive(*decode.agent.Connect(prefill.address()), request);
    Finish(decode, receive, request);
    EXPECT_TRUE(decode.cache->IsAsExpected());
    return receive.stats().paths;
  }

  void ExpectRefusalOf(Path forced, const std::string& reason) {
    const Request request{1, 100};
    Child& prefill = StartPrefill({});
    setting_.path = forced;
    Decode& decode = StartDecode({});
    prefill.Do(Compute{request}, Store{}, Offer{request});
    const Transfer receive = decode.Receive(*decode.agent.Connect(prefill.address()), request);
    EXPECT_THAT(End(receive), Is(Code::kFailedPrecondition, "path is not available", reason));
    EXPECT_THAT(prefill.Ask(AwaitEnd{request}), Is(Code::kFailedPrecondition, reason));
    EXPECT_TRUE(decode.cache->IsAsExpected());
  }
};

constexpr char kNotOurs[] = "only host pools that kvhaul allocated can be shared";

TEST_F(PathChoice, MapsAnAllocatedHostPool) {
  Use({});
  EXPECT_THAT(PathsTaken(), ElementsAre(AllOf(Took(Path::kMapped, "shm"), Not(FellBack("")))));
}

TEST_F(PathChoice, ReportsTheFallBackForTheCallersHostMemory) {
  Use({.from = Backing::kOwnHost, .to = Backing::kOwnHost});
  EXPECT_THAT(PathsTaken(), ElementsAre(AllOf(Took(Path::kStaged, "shm"), FellBack(kNotOurs))));
}

TEST_F(PathChoice, LogsAFallBackOnce) {
  Use({.from = Backing::kOwnHost});
  Child& prefill = StartPrefill({});
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  testing::internal::CaptureStderr();
  for (const int id : {1, 2, 3}) Move(prefill, decode, peer, {id, 10});
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      AllOf(testing::HasSubstr(kNotOurs), Not(testing::ContainsRegex("falls back.*falls back"))));
}

TEST_F(PathChoice, CannotBeForcedToMapTheCallersHostMemory) {
  Use({.from = Backing::kOwnHost});
  ExpectRefusalOf(Path::kMapped, kNotOurs);
}

int SocketsThatCarriedData() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    tcp_info about = {};
    socklen_t size = sizeof(about);
    getsockopt(std::stoi(entry.path().filename()), IPPROTO_TCP, TCP_INFO, &about, &size);
    if (about.tcpi_bytes_received > 1 << 20) ++count;
  }
  return count;
}

TEST_F(PathChoice, SpreadsTcpOverAConnectionForEachThread) {
  Use({.path = Path::kStaged, .wire = "tcp", .ucx_tls = "tcp", .threads = 3});
  Child& prefill = StartPrefill({.tokens = kTokens});
  Decode& decode = StartDecode({.tokens = kTokens});
  const Peer peer = *decode.agent.Connect(prefill.address());
  // A source starts on the first connection that opens, without waiting for the others.
  for (uint64_t attempt = 0; attempt < 20 && SocketsThatCarriedData() < 3; ++attempt) {
    ASSERT_NO_FATAL_FAILURE(
        Move(prefill, decode, peer, {.id = 1, .tokens = kTokens, .attempt = attempt}));
  }
  EXPECT_EQ(SocketsThatCarriedData(), 3);
}

class RdmaPathChoice : public PathChoice {
 protected:
  // The caller's memory cannot be mapped, which leaves the paths of another machine.
  void SetUp() override { Use({.wire = "rdma", .from = Backing::kOwnHost, .ucx_tls = kVerbsOnly}); }
};

TEST_F(RdmaPathChoice, ReadsLongRunsDirectlyAndStagesShortOnes) {
  const Shape shape{.page_size = 128, .tokens = 512};
  const Layout layout = shape.OfRank(0);
  const auto carried = [](int64_t bytes) { return testing::Field(&PathStats::bytes, bytes); };
  EXPECT_THAT(PathsTaken(shape),
              testing::UnorderedElementsAre(
                  AllOf(Took(Path::kDirect, "rdma"), carried(512 * layout.BytesPerToken())),
                  AllOf(Took(Path::kStaged, "rdma"), carried(layout.StateBytes()))));
}

class CudaPathChoice : public PathChoice {
 protected:
  void SetUp() override { Use({.from = Backing::kDevice, .to = Backing::kDevice}); }
};

constexpr char kNotExportable[] = "must be created for POSIX file descriptors";

TEST_F(CudaPathChoice, Case20MapsAPoolAtAnOddOffsetInALargerAllocation) {
  setting_.from = setting_.to = Backing::kOwnDevice;
  EXPECT_THAT(PathsTaken(), ElementsAre(Took(Path::kMapped, "cuda_ipc")));
}

TEST_F(CudaPathChoice, MapsOnceTheReceiverHasGainedAGpu) {
  const Request first{1, 100};
  const Request second{2, 100};
  Child& prefill = StartPrefill({});
  setting_.to = Backing::kHost;
  Decode& decode = StartDecode({});
  const Peer peer = *decode.agent.Connect(prefill.address());
  prefill.Do(Compute{first}, Compute{second}, Store{}, Offer{first}, Offer{second});
  ASSERT_THAT(End(decode.Receive(peer, first)), IsOk());

  decode.cache.emplace(decode.agent, Shape{}.OfRank(0), Backing::kDevice);
  const Transfer receive = decode.Receive(peer, second);
  Finish(decode, receive, second);
  EXPECT_TRUE(decode.cache->IsAsExpected());
  EXPECT_THAT(receive.stats().paths, ElementsAre(Took(Path::kMapped, "cuda_ipc")));
}

TEST_F(CudaPathChoice, Case20MapsAPoolThatSpansSeveralVmmHandles) {
  setting_.from = setting_.to = Backing::kOwnVmm;
  EXPECT_THAT(PathsTaken(), ElementsAre(Took(Path::kMapped, "cuda_ipc")));
}

TEST_F(CudaPathChoice, Case20ReportsTheFallBackForUnexportableVmm) {
  setting_.from = Backing::kOwnUnexportableVmm;
  EXPECT_THAT(PathsTaken(),
              ElementsAre(AllOf(Took(Path::kStaged, "cuda_ipc"), FellBack(kNotExportable))));
}

TEST_F(CudaPathChoice, Case20CannotBeForcedToMapUnexportableVmm) {
  setting_.from = Backing::kOwnUnexportableVmm;
  ExpectRefusalOf(Path::kMapped, kNotExportable);
}

}  // namespace
}  // namespace kvhaul::test
