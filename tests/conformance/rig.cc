#include "tests/conformance/rig.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace kvhaul::test {
namespace {

constexpr int64_t kLargestRdmaPacket = 4096;

// A process that uses CUDA takes a second to start, so tests hand theirs on.
std::vector<std::unique_ptr<Prefill>>& IdleProcesses() {
  static std::vector<std::unique_ptr<Prefill>> processes;
  return processes;
}

int64_t RdmaPacketsSent() {
  int64_t sum = 0;
  for (const auto& device : std::filesystem::directory_iterator("/sys/class/infiniband")) {
    int64_t packets = 0;
    std::ifstream(device.path() / "ports/1/hw_counters/sent_pkts") >> packets;
    sum += packets;
  }
  return sum;
}

bool NeedsGpu(Backing backing) { return backing != Backing::kHost && backing != Backing::kOwnHost; }

}  // namespace

void Rig::Use(const Setting& setting) {
  if ((NeedsGpu(setting.from) || NeedsGpu(setting.to)) && GpuCount() == 0) {
    GTEST_SKIP() << "there is no GPU";
  }
  if (setting.path == Path::kNccl) {
    static const Status nccl = Agent::Create({.path = Path::kNccl}).status();
    if (nccl.code() == Code::kFailedPrecondition) GTEST_SKIP() << nccl.message();
  }
  if (setting.rdma()) {
    const char* host = std::getenv("KVHAUL_RDMA_HOST");
    if (host == nullptr) GTEST_SKIP() << "KVHAUL_RDMA_HOST names no local Soft-RoCE address";
    host_ = host;
    packets_before_ = RdmaPacketsSent();
  }
  setting_ = setting;
}

void Rig::TearDown() {
  if (setting_.rdma()) {
    EXPECT_GE(RdmaPacketsSent() - packets_before_, bytes_received_ / kLargestRdmaPacket);
  }
  if (HasFailure()) prefills_.clear();
  decodes_.clear();
  for (; !prefills_.empty(); prefills_.pop_back()) {
    if (prefills_.back()->alive()) prefills_.back()->Do(StopAgent{});
    if (prefills_.back()->alive()) IdleProcesses().push_back(std::move(prefills_.back()));
  }
}

StartAgent Rig::WithSetting(StartAgent options) const {
  if (options.listen.str().empty()) options.listen = Text(host_ + ":0");
  options.path = setting_.path;
  options.threads = setting_.threads;
  options.ucx_tls = Text(setting_.ucx_tls);
  return options;
}

Prefill& Rig::StartPrefill(const Shape& shape, StartAgent options) {
  if (IdleProcesses().empty()) IdleProcesses().push_back(std::make_unique<Prefill>());
  Prefill& prefill = *prefills_.emplace_back(std::move(IdleProcesses().back()));
  IdleProcesses().pop_back();
  options.ranks = shape.tp;
  if (shape.tp > 1) options.instance = Text("prefill");
  prefill.Do(WithSetting(options), Register{shape, options.rank, setting_.from});
  return prefill;
}

Decode& Rig::StartDecode(const Shape& shape, int rank) {
  const StartAgent options{.instance = Text("decode"), .rank = rank, .ranks = shape.tp};
  Decode& decode = decodes_.emplace_back(*WithSetting(options).Run());
  Shape roomier = shape;  // And so shuffled in another way than a source of the same shape.
  roomier.requests += 3;
  decode.cache.emplace(decode.agent, roomier.OfRank(rank), setting_.to);
  return decode;
}

void Rig::Finish(Decode& decode, const Transfer& receive, const Request& request) {
  ASSERT_THAT(End(receive), IsOk()) << request.key();
  EXPECT_EQ(receive.key(), request.key());
  EXPECT_EQ(receive.attachment(), request.attachment());
  const TransferStats stats = receive.stats();
  EXPECT_EQ(stats.bytes, decode.cache->pool().layout().RequestBytes(request.tokens));
  int64_t by_paths = 0;
  for (const PathStats& path : stats.paths) {
    if (setting_.path != Path::kAuto) {
      EXPECT_THAT(path, Took(setting_.path, setting_.wire));
    }
    by_paths += path.bytes;
  }
  EXPECT_EQ(by_paths, stats.bytes);
  bytes_received_ += stats.bytes;
  decode.cache->Expect(request);
}

void Rig::Move(Prefill& prefill, Decode& decode, const Peer& peer, const Request& request) {
  prefill.Do(Compute{request}, Store{}, Offer{request});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, decode.Receive(peer, request), request));
  prefill.Do(AwaitEnd{request});
  EXPECT_TRUE(decode.cache->IsAsExpected());
}

}  // namespace kvhaul::test
