#ifndef KVHAUL_MACHINE_H_
#define KVHAUL_MACHINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kvhaul/status.h"

namespace kvhaul {

// What this machine offers a transfer. Surveying it loads NCCL, but opens no CUDA context.
struct Machine {
  struct Gpu {
    std::string name;
    int64_t bytes = 0;
    std::vector<std::string> nearest_nics;
  };
  struct Nic {
    std::string name;
    bool gpudirect = false;
  };

  static Machine Survey();

  std::vector<Gpu> gpus;
  std::vector<Nic> nics;                       // RDMA ports that are up.
  std::optional<int64_t> locked_memory_limit;  // In bytes, if there is one.
  std::string ucx_version;
  std::vector<std::string> ucx_transports;
  Result<std::string> nccl_version = std::string();
};

}  // namespace kvhaul

#endif  // KVHAUL_MACHINE_H_
