#ifndef KVHAUL_TRANSPORT_MEMORY_BUS_H_
#define KVHAUL_TRANSPORT_MEMORY_BUS_H_

#include <filesystem>

namespace kvhaul::transport {

// Where a device hangs in the machine.
struct BusPlace {
  std::filesystem::path sysfs;  // Through every bridge above it.
  int numa_node = -1;
};

// Of a device's folder in sysfs.
BusPlace PlaceOf(const std::filesystem::path& device);
BusPlace PlaceOfGpu(int gpu);

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_MEMORY_BUS_H_
