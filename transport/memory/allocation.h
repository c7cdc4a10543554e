#ifndef KVHAUL_TRANSPORT_MEMORY_ALLOCATION_H_
#define KVHAUL_TRANSPORT_MEMORY_ALLOCATION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/descriptor.h"

namespace kvhaul::transport {

struct Region {
  uintptr_t address = 0;
  size_t length = 0;

  uintptr_t end() const { return address + length; }
  void* data() const { return reinterpret_cast<void*>(address); }
  bool Contains(Region other) const {
    return address <= other.address && other.length <= length &&
           other.address - address <= length - other.length;
  }
};

struct Location {
  std::optional<int> gpu;  // Of device memory.
  bool pinned = false;     // Host memory that kernels can reach at the same address.
};

// What kind of memory is at an address. Opens no CUDA context.
Location Locate(uintptr_t address);
inline Location Locate(const void* data) { return Locate(reinterpret_cast<uintptr_t>(data)); }

// Memory that this process has allocated or mapped, until it is destroyed.
class Allocation {
 public:
  // Zeroed, and backed by memory only once it is touched.
  static absl::StatusOr<std::unique_ptr<Allocation>> Private(size_t bytes);
  // Zeroed and backed, in a file that another process can map. It lies on `numa_node` if there is
  // room.
  static absl::StatusOr<std::unique_ptr<Allocation>> Shareable(size_t bytes, int numa_node = -1);
  static absl::StatusOr<std::unique_ptr<Allocation>> OfFile(const Descriptor& file, size_t bytes,
                                                            bool writable);
  // Zeroed.
  static absl::StatusOr<std::unique_ptr<Allocation>> OnGpu(int gpu, size_t bytes);

  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  // Lets kernels and copy engines reach host memory.
  absl::Status Pin(int gpu);

  Region region() const { return region_; }
  const Descriptor& file() const { return file_; }

 private:
  static absl::StatusOr<std::unique_ptr<Allocation>> Map(int file, size_t bytes, int protection);

  Region region_;
  Region reserved_;  // Of host memory: the region, with room to align it.
  Descriptor file_;
  std::optional<int> gpu_;  // That it lies on, or was pinned through.
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_MEMORY_ALLOCATION_H_
