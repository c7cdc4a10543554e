// The machine's RDMA devices, and which of them suit a GPU.

#ifndef KVHAUL_TRANSPORT_UCX_DEVICES_H_
#define KVHAUL_TRANSPORT_UCX_DEVICES_H_

#include <optional>
#include <string>
#include <vector>

#include "transport/memory/bus.h"

namespace kvhaul::transport {

struct RdmaDevice {
  std::string name;       // As UCX has it, such as "mlx5_0:1".
  std::string interface;  // The network interface on the same port, if any.
  bool gpudirect = false;
  BusPlace place;
};

struct Devices {
  static Devices Survey();

  std::vector<std::string> transports;  // UCX's, such as "tcp" and "rc_mlx5".
  std::vector<RdmaDevice> rdma;         // Those with an active port.
};

// All that share the deepest PCIe bridge with the GPU; if none shares one, all on its NUMA node; if
// none is there, all.
std::vector<RdmaDevice> Nearest(const std::vector<RdmaDevice>& devices, const BusPlace& gpu);

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_DEVICES_H_
