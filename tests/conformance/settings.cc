#include "tests/conformance/settings.h"

#include "tests/support/ports.h"

namespace kvhaul::test {
namespace {

using enum Backing;
using enum Path;

bool NeedsGpu(Backing backing) { return backing != kHost && backing != kOwnHost; }

}  // namespace

std::string Setting::Obstacle() const {
  if ((NeedsGpu(from) || NeedsGpu(to)) && GpuCount() == 0) return "there is no GPU";
  if (path == kNccl) {
    static const Status nccl = Agent::Create({.path = kNccl}).status();
    if (nccl.code() == Code::kFailedPrecondition) return nccl.message();
  }
  if (rdma() && RdmaHost() == nullptr) return kNoRdmaHost;
  return {};
}

StartAgent Setting::Apply(StartAgent options) const {
  const std::string host = rdma() ? RdmaHost() : "127.0.0.1";
  if (options.listen.str().empty()) options.listen = Text(FreeAddress(host));
  options.path = path;
  options.threads = threads;
  options.ucx_tls = Text(ucx_tls);
  return options;
}

std::vector<Setting> HostSettings() {
  return {{"MappedShm", kMapped, "shm"},
          {"StagedShm", kStaged, "shm"},
          {"StagedTcp", kStaged, "tcp", kHost, kHost, "tcp", 3}};
}

std::vector<Setting> RdmaSettings() {
  return {{"Direct", kDirect, "rdma", kHost, kHost, kVerbsOnly},
          {"Staged", kStaged, "rdma", kHost, kHost, kVerbsOnly}};
}

std::vector<Setting> CudaSettings() {
  return {{"MappedIpc", kMapped, "cuda_ipc", kDevice, kDevice},
          {"StagedIpc", kStaged, "cuda_ipc", kDevice, kDevice},
          {"StagedTcp", kStaged, "tcp", kDevice, kDevice, "tcp", 3},
          {"Nccl", kNccl, "nccl", kDevice, kDevice},
          {"StagedToHost", kStaged, "shm", kDevice, kHost},
          {"StagedFromHost", kStaged, "shm", kHost, kDevice},
          {"MappedFromHost", kMapped, "shm", kHost, kDevice}};
}

}  // namespace kvhaul::test
