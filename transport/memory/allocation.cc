#include "transport/memory/allocation.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "transport/memory/cuda.h"

namespace kvhaul::transport {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// Linux 5.14 and 6.1 added these, and our headers are older.
constexpr int kPopulateRead = 22;
constexpr int kCollapse = 25;

size_t RoundUp(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

size_t AvailableHostBytes() {
  std::ifstream meminfo("/proc/meminfo");
  std::string name;
  for (size_t kibibytes = 0; meminfo >> name >> kibibytes; std::getline(meminfo, name)) {
    if (name == "MemAvailable:") return kibibytes * 1024;
  }
  return std::numeric_limits<size_t>::max();
}

absl::Status CannotAllocate(size_t bytes) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "cannot map ", bytes, " bytes of host memory: ", std::generic_category().message(errno)));
}

// A container may forbid this, which costs only speed.
void PreferNode(Region region, int node) {
  std::vector<uint64_t> nodes(node / 64 + 1);
  nodes.back() = uint64_t{1} << (node % 64);
  syscall(SYS_mbind, region.data(), region.length, MPOL_PREFERRED, nodes.data(),
          nodes.size() * 64 + 1, 0);
}

}  // namespace

Location Locate(uintptr_t address) {
  unsigned type = 0;
  int gpu = 0;
  CUdeviceptr on_device = 0;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                           CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
  std::array<void*, 3> values = {&type, &gpu, &on_device};
  const Driver* driver = Driver::Get();
  // It fails if CUDA has not been initialised, and then there is only plain memory.
  if (driver == nullptr || driver->pointer_attributes(attributes.size(), attributes.data(),
                                                      values.data(), address) != CUDA_SUCCESS) {
    return {};
  }
  if (type == CU_MEMORYTYPE_DEVICE) return {.gpu = gpu};
  // Without a context the device pointer is not reported. It is the same on 64-bit Linux.
  return {.pinned = type == CU_MEMORYTYPE_HOST && (on_device == 0 || on_device == address)};
}

absl::StatusOr<std::unique_ptr<Allocation>> Allocation::Map(int file, size_t bytes,
                                                            int protection) {
  auto allocation = std::make_unique<Allocation>();
  const size_t reserved = bytes + kHugePage;
  void* start =
      mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return CannotAllocate(bytes);
  allocation->reserved_ = {reinterpret_cast<uintptr_t>(start), reserved};
  const Region region =
      allocation->region_ = {RoundUp(allocation->reserved_.address, kHugePage), bytes};
  const int sharing = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  if (mmap(region.data(), bytes, protection, sharing | MAP_FIXED, file, 0) == MAP_FAILED) {
    return CannotAllocate(bytes);
  }
  madvise(region.data(), bytes, MADV_HUGEPAGE);
  return allocation;
}

absl::StatusOr<std::unique_ptr<Allocation>> Allocation::Private(size_t bytes) {
  return Map(-1, bytes, PROT_READ | PROT_WRITE);
}

absl::StatusOr<std::unique_ptr<Allocation>> Allocation::InFile(const char* name, size_t bytes) {
  Descriptor file(memfd_create(name, MFD_CLOEXEC));
  if (!file.valid() || ftruncate(file.get(), bytes) != 0) return CannotAllocate(bytes);
  KVHAUL_ASSIGN_OR_RETURN(auto allocation, Map(file.get(), bytes, PROT_READ | PROT_WRITE));
  allocation->file_ = std::move(file);
  return allocation;
}

absl::StatusOr<std::unique_ptr<Allocation>> Allocation::Shareable(size_t bytes, int numa_node) {
  // Past this, the kernel would not refuse but kill something.
  if (const size_t available = AvailableHostBytes(); bytes > available) {
    return absl::ResourceExhaustedError(absl::StrCat(
        bytes, " bytes do not fit in host memory, of which ", available, " are available"));
  }
  KVHAUL_ASSIGN_OR_RETURN(auto allocation, InFile("kvhaul-pool", bytes));
  if (numa_node >= 0) PreferNode(allocation->region_, numa_node);
  allocation->UseHugePages();
  auto* const data = static_cast<volatile char*>(allocation->region_.data());
  for (size_t at = 0; at < bytes; at += 4096) data[at] = 0;
  return allocation;
}

absl::StatusOr<std::unique_ptr<Allocation>> Allocation::OfFile(const SharedFile& file,
                                                               bool writable) {
  const std::string path = absl::StrCat("/proc/", file.pid, "/fd/", file.fd);
  const Descriptor opened(
      open(path.c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK));
  struct stat about = {};
  if (!opened.valid() || fstat(opened.get(), &about) != 0) {
    return absl::ErrnoToStatus(errno, "cannot open the source's shared memory");
  }
  if (about.st_ino != file.inode || static_cast<size_t>(about.st_size) != file.length) {
    return absl::NotFoundError("the source's shared memory is gone");
  }
  return Map(opened.get(), file.length, PROT_READ | (writable ? PROT_WRITE : 0));
}

SharedFile Allocation::shared_file() const {
  struct stat about = {};
  fstat(file_.get(), &about);
  return {getpid(), file_.get(), about.st_ino, region_.length};
}

// Shuffled pages miss the TLB on every 4 KiB otherwise. Most systems give a shared file no huge
// pages by themselves, but will collapse a range that has one page in it, which a read puts there.
void Allocation::UseHugePages() {
  const auto* const data = static_cast<const volatile char*>(region_.data());
  for (size_t at = 0; at + kHugePage <= region_.length; at += kHugePage) data[at];
  madvise(region_.data(), region_.length / kHugePage * kHugePage, kCollapse);
}

void Allocation::Prefault() { madvise(region_.data(), region_.length, kPopulateRead); }

absl::StatusOr<std::unique_ptr<Allocation>> Allocation::OnGpu(int gpu, size_t bytes) {
  const GpuScope scope(gpu);
  const std::string doing = absl::StrCat("to allocate ", bytes, " bytes on GPU ", gpu);
  void* data = nullptr;
  // CUDA IPC exports whole 2 MiB blocks, which smaller allocations would share with others.
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaMalloc(&data, RoundUp(bytes, kHugePage)), doing));
  auto allocation = std::make_unique<Allocation>();
  allocation->region_ = {reinterpret_cast<uintptr_t>(data), bytes};
  allocation->gpu_ = gpu;
  KVHAUL_ASSIGN_OR_RETURN(const CudaStream stream, NewStream());
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaMemsetAsync(data, 0, bytes, stream.get()), doing));
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaStreamSynchronize(stream.get()), doing));
  return allocation;
}

absl::Status Allocation::Pin(int gpu) {
  const GpuScope scope(gpu);
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(cudaHostRegister(region_.data(), region_.length,
                                  cudaHostRegisterPortable | cudaHostRegisterMapped),
                 absl::StrCat("to pin ", region_.length, " bytes")));
  gpu_ = gpu;
  return absl::OkStatus();
}

Allocation::~Allocation() {
  const bool on_host = reserved_.length != 0;
  if (gpu_) {
    const GpuScope scope(gpu_);
    on_host ? cudaHostUnregister(region_.data()) : cudaFree(region_.data());
  }
  if (on_host) munmap(reserved_.data(), reserved_.length);
}

}  // namespace kvhaul::transport
