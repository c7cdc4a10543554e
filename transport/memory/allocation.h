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

// How another process of the same user and PID namespace finds an allocation that is in a file.
struct SharedFile {
  int pid = 0;
  int fd = -1;
  uint64_t inode = 0;
  size_t length = 0;
};

// Memory that this process has allocated or mapped, until it is destroyed.
class Allocation {
 public:
  // Zeroed, and backed by memory only once it is touched.
  static absl::StatusOr<std::unique_ptr<Allocation>> Private(size_t bytes);
  // The same, in a file that another process can map. The name shows in /proc/PID/maps.
  static absl::StatusOr<std::unique_ptr<Allocation>> InFile(const char* name, size_t bytes);
  // In a file too, but backed at once, on `numa_node` if there is room.
  static absl::StatusOr<std::unique_ptr<Allocation>> Shareable(size_t bytes, int numa_node = -1);
  static absl::StatusOr<std::unique_ptr<Allocation>> OfFile(const SharedFile& file, bool writable);
  // Zeroed.
  static absl::StatusOr<std::unique_ptr<Allocation>> OnGpu(int gpu, size_t bytes);

  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  // Backs memory that is in a file with huge pages, if the system has any. No byte changes.
  void UseHugePages();
  // Spares the first reads their page faults.
  void Prefault();
  // Lets kernels and copy engines reach host memory.
  absl::Status Pin(int gpu);

  Region region() const { return region_; }
  bool in_file() const { return file_.valid(); }
  SharedFile shared_file() const;

 private:
  static absl::StatusOr<std::unique_ptr<Allocation>> Map(int file, size_t bytes, int protection);

  Region region_;
  Region reserved_;  // Of host memory: the region, with room to align it.
  Descriptor file_;
  std::optional<int> gpu_;  // That it lies on, or was pinned through.
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_MEMORY_ALLOCATION_H_
