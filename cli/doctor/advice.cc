#include "cli/doctor/advice.h"

#include <algorithm>

#include "cli/text.h"

namespace kvhaul::cli {
namespace {

bool LacksGpuDirect(const Machine& machine) {
  return !machine.gpus.empty() && !std::ranges::all_of(machine.nics, &Machine::Nic::gpudirect);
}

}  // namespace

Forecast WithinMachine(const Machine& machine) {
  if (machine.gpus.empty()) {
    return {Path::kMapped, "shm", "for pools that kvhaul allocates; other host memory is staged"};
  }
  return {Path::kMapped, "cuda_ipc",
          "the receiver maps the sender's GPU memory and copies pool to pool"};
}

Forecast BetweenMachines(const Machine& machine, std::string_view wire) {
  if (machine.nics.empty())
    return {Path::kStaged, "tcp", "this machine has no RDMA port that is up"};
  if (wire == "tcp") return {Path::kStaged, "tcp", "UCX found no RDMA route to the peer"};
  if (LacksGpuDirect(machine)) {
    return {Path::kStaged, "rdma", "without GPUDirect, data passes through pinned host memory"};
  }
  return {Path::kDirect, "rdma",
          "long runs are read in place, and short ones are staged over RDMA"};
}

std::vector<std::string> Advise(const Machine& machine, std::string_view wire,
                                std::string_view ucx_tls) {
  std::vector<std::string> advice;
  if (!ucx_tls.empty()) {
    advice.push_back(absl::StrCat("UCX_TLS is ", Quoted(ucx_tls),
                                  ", which may rule out a faster wire. Try without it."));
  }
  if (machine.nics.empty()) {
    advice.emplace_back(
        "Between machines, InfiniBand or RoCE is faster than TCP. If there is such a NIC, install "
        "rdma-core, check its port with `rdma link`, and give a container /dev/infiniband.");
    return advice;
  }
  if (wire == "tcp") {
    advice.emplace_back(
        "Run `kvhaul doctor` on the peer, and check that both are on one RDMA fabric.");
  }
  if (LacksGpuDirect(machine)) {
    advice.emplace_back("For GPUDirect RDMA, run `modprobe nvidia-peermem`.");
  }
  if (machine.locked_memory_limit) {
    advice.push_back(absl::StrCat(
        "RDMA locks pools and staging in memory, and the limit is ",
        Bytes(*machine.locked_memory_limit),
        ". Lift it with `ulimit -l unlimited`, or `--ulimit memlock=-1` for a container."));
  }
  return advice;
}

}  // namespace kvhaul::cli
