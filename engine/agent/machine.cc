#include "kvhaul/machine.h"

#include <cuda_runtime_api.h>
#include <sys/resource.h>
#include <ucp/api/ucp.h>

#include "engine/status.h"
#include "kvhaul/pool.h"
#include "transport/nccl/library.h"
#include "transport/ucx/devices.h"

namespace kvhaul {
namespace {

Result<std::string> NcclVersion() {
  const absl::StatusOr<const transport::Nccl*> nccl = transport::Nccl::Load();
  if (!nccl.ok()) return engine::ToPublic(nccl.status());
  const int version = (*nccl)->version;
  return absl::StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

}  // namespace

Machine Machine::Survey() {
  const transport::Devices devices = transport::Devices::Survey();
  Machine machine{.ucx_version = ucp_get_version_string(),
                  .ucx_transports = devices.transports,
                  .nccl_version = NcclVersion()};
  for (const transport::RdmaDevice& nic : devices.rdma)
    machine.nics.push_back({nic.name, nic.gpudirect});
  for (int ordinal = 0; ordinal < GpuCount(); ++ordinal) {
    cudaDeviceProp properties = {};
    cudaGetDeviceProperties(&properties, ordinal);
    Gpu gpu{properties.name, static_cast<int64_t>(properties.totalGlobalMem)};
    for (const transport::RdmaDevice& nic : Nearest(devices.rdma, transport::PlaceOfGpu(ordinal))) {
      gpu.nearest_nics.push_back(nic.name);
    }
    machine.gpus.push_back(std::move(gpu));
  }
  if (rlimit limit = {};
      getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    machine.locked_memory_limit = limit.rlim_cur;
  }
  return machine;
}

}  // namespace kvhaul
