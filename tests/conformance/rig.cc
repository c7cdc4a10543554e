#include "tests/conformance/rig.h"

#include <filesystem>
#include <fstream>
#include <numeric>

#include "tests/conformance/ipc_mappings.h"

namespace kvhaul::test {
namespace {

constexpr int64_t kLargestRdmaPacket = 4096;

// A process that uses CUDA takes a second to start, so tests hand theirs on.
std::vector<std::unique_ptr<Child>>& IdleProcesses() {
  static std::vector<std::unique_ptr<Child>> processes;
  return processes;
}

std::map<std::string, int64_t> RdmaPacketsSent() {
  std::map<std::string, int64_t> by_device;
  for (const auto& device : std::filesystem::directory_iterator("/sys/class/infiniband")) {
    std::ifstream(device.path() / "ports/1/hw_counters/sent_pkts") >>
        by_device[device.path().filename()];
  }
  return by_device;
}

// Roomier than a source of the same shape, and so shuffled in another way.
Shape OfDestination(Shape shape) {
  shape.requests += 3;
  return shape;
}

}  // namespace

void Rig::Use(const Setting& setting) {
  if (const std::string obstacle = setting.Obstacle(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  if (setting.rdma()) packets_before_ = RdmaPacketsSent();
  setting_ = setting;
}

int Rig::MappedPools() { return Usage::OfThisProcess().mapped_pools + OpenIpcMappings(); }

std::vector<int64_t> Rig::MostBytesByNic() const {
  std::vector<int64_t> bytes;
  for (const auto& [device, packets] : RdmaPacketsSent())
    bytes.push_back((packets - packets_before_.at(device)) * kLargestRdmaPacket);
  return bytes;
}

void Rig::TearDown() {
  if (setting_.rdma()) {
    const std::vector<int64_t> sent = MostBytesByNic();
    EXPECT_GE(std::reduce(sent.begin(), sent.end()), bytes_received_);
  }
  if (HasFailure()) children_.clear();
  decodes_.clear();
  for (; !children_.empty(); children_.pop_back()) {
    if (children_.back()->alive()) children_.back()->Do(StopAgent{});
    if (children_.back()->alive() && launcher_.empty())
      IdleProcesses().push_back(std::move(children_.back()));
  }
}

Child& Rig::StartChild(const StartAgent& options, const Register& pool) {
  if (IdleProcesses().empty() || !launcher_.empty())
    IdleProcesses().push_back(std::make_unique<Child>(launcher_));
  Child& child = *children_.emplace_back(std::move(IdleProcesses().back()));
  IdleProcesses().pop_back();
  child.Do(setting_.Apply(options), pool);
  return child;
}

Child& Rig::StartPrefill(const Shape& shape, StartAgent options) {
  options.ranks = shape.tp;
  if (shape.tp > 1) options.instance = Text("prefill");
  return StartChild(options, {shape, options.rank, setting_.from});
}

Decode& Rig::StartDecode(const Shape& shape, StartAgent options) {
  options.ranks = shape.tp;
  if (shape.tp > 1) options.instance = Text("decode");
  Decode& decode = decodes_.emplace_back(*setting_.Apply(options).Run());
  decode.cache.emplace(decode.agent, OfDestination(shape).OfRank(options.rank), setting_.to);
  return decode;
}

Child& Rig::StartDecodeChild(const Shape& shape, const Child& prefill, StartAgent options) {
  Child& decode = StartChild(options, {OfDestination(shape), 0, setting_.to});
  decode.Do(Connect{Text(prefill.address())});
  return decode;
}

void Rig::Finish(Decode& decode, const Transfer& receive, const Request& request) {
  ASSERT_THAT(End(receive), IsOk()) << request.key();
  EXPECT_EQ(receive.key(), request.key());
  EXPECT_EQ(receive.attachment(), request.attachment());
  const TransferStats stats = receive.stats();
  const Layout& layout = decode.cache->pool().layout();
  EXPECT_EQ(stats.bytes,
            layout.RequestBytes(request.tokens) - request.prefix * layout.BytesPerToken());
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

void Rig::Move(Child& prefill, Decode& decode, const Peer& peer, const Request& request) {
  prefill.Do(Compute{request}, Store{}, Offer{request});
  ASSERT_NO_FATAL_FAILURE(Finish(decode, decode.Receive(peer, request), request));
  prefill.Do(AwaitEnd{request});
  EXPECT_TRUE(decode.cache->IsAsExpected());
  ShowOrderToSanitizer(peer);
}

void Rig::Move(Child& prefill, Child& decode, const Request& request) {
  prefill.Do(Compute{request}, Store{}, Offer{request});
  decode.Do(Take{request}, AwaitEnd{request}, Compute{request}, Check{});
  prefill.Do(AwaitEnd{request});
}

Transfer Rig::Begin(Child& prefill, Decode& decode, const Peer& peer, const Request& request) {
  prefill.Do(Compute{request}, Store{}, Offer{.request = request, .late_attachment = true});
  Transfer receive = decode.Receive(peer, request);
  EXPECT_TRUE(Eventually([&] { return decode.cache->HasBegunToArrive(request); }));
  return receive;
}

void Rig::Begin(Child& prefill, Child& decode, const Request& request) {
  prefill.Do(Compute{request}, Store{}, Offer{.request = request, .late_attachment = true});
  decode.Do(Take{request}, AwaitFirstRow{request});
}

}  // namespace kvhaul::test
