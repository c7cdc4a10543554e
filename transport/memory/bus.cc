#include "transport/memory/bus.h"

#include <cuda_runtime_api.h>

#include <array>
#include <fstream>

#include "absl/strings/ascii.h"

namespace kvhaul::transport {

BusPlace PlaceOf(const std::filesystem::path& device) {
  std::error_code absent;
  BusPlace place{std::filesystem::canonical(device, absent)};
  std::ifstream(device / "numa_node") >> place.numa_node;
  return place;
}

BusPlace PlaceOfGpu(int gpu) {
  std::array<char, 32> bus_id = {};
  if (cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), gpu) != cudaSuccess) return {};
  return PlaceOf("/sys/bus/pci/devices/" + absl::AsciiStrToLower(bus_id.data()));
}

}  // namespace kvhaul::transport
