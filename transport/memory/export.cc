#include "transport/memory/export.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "absl/random/random.h"
#include "base/status_macros.h"
#include "transport/memory/cuda.h"

namespace kvhaul::transport {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<uint64_t, std::shared_ptr<const Export::Local>> exports;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

std::string MachineId() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

uint64_t PidNamespace() {
  struct stat file = {};
  stat("/proc/self/ns/pid", &file);
  return file.st_ino;
}

Export::Export(std::span<const Region> regions, const Allocation* host_file)
    : local_(std::make_shared<Local>()) {
  absl::Status status;
  for (const Region region : regions) {
    const Location location = Locate(region.address);
    local_->has_plain_host |= !location.gpu && !location.pinned;
    if (location.gpu) {
      local_->gpu = location.gpu;
      if (status.ok()) status = AddDeviceRegion(region, *location.gpu);
    } else if (host_file == nullptr) {
      status.Update(
          absl::UnimplementedError("only host pools that kvhaul allocated can be shared"));
    } else if (region.end() > covered_) {
      const SharedFile file = host_file->shared_file();
      wire::Sharing::HostFile& handle = *AddBlock(host_file->region()).mutable_host_file();
      handle.set_fd(file.fd);
      handle.set_inode(file.inode);
    }
  }
  if (!status.ok()) {
    sharing_.clear_blocks();
    vmm_files_.clear();
    sharing_.set_obstacle(status.message());
  }
  sharing_.set_pid_namespace(PidNamespace());
  sharing_.set_pid(getpid());
  sharing_.set_id(absl::Uniform<uint64_t>(absl::BitGen()));
  const std::scoped_lock lock(TheRegistry().mutex);
  TheRegistry().exports.emplace(sharing_.id(), local_);
}

Export::~Export() {
  {
    const std::scoped_lock lock(TheRegistry().mutex);
    TheRegistry().exports.erase(sharing_.id());
  }
  const std::future<void> released = local_->alive.get_future();
  local_.reset();
  released.wait();
}

std::shared_ptr<const Export::Local> Export::FindLocal(uint64_t id) {
  const std::scoped_lock lock(TheRegistry().mutex);
  const auto found = TheRegistry().exports.find(id);
  return found == TheRegistry().exports.end() ? nullptr : found->second;
}

wire::Sharing::Block& Export::AddBlock(Region block) {
  covered_ = block.end();
  wire::Sharing::Block& added = *sharing_.add_blocks();
  added.set_address(block.address);
  added.set_length(block.length);
  return added;
}

// A buffer may be a small part of one allocation or, with the VMM API, span many.
absl::Status Export::AddDeviceRegion(Region region, int gpu) {
  const GpuScope scope(gpu);
  while (covered_ < region.end()) {
    const uintptr_t address = std::max(covered_, region.address);
    uint64_t has_ipc = 0;
    Region block;
    std::array attributes = {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                             CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
                             CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    std::array<void*, 3> values = {&has_ipc, &block.address, &block.length};
    KVHAUL_RETURN_IF_ERROR(
        CudaStatus(Driver::Get()->pointer_attributes(attributes.size(), attributes.data(),
                                                     values.data(), address),
                   "to describe the pool's memory"));
    if (!has_ipc && !block.Contains({address, 1})) {
      return absl::UnimplementedError("CUDA cannot share the pool's kind of memory");
    }
    KVHAUL_RETURN_IF_ERROR(has_ipc ? AddIpcBlock(address) : AddVmmBlock(block));
  }
  return absl::OkStatus();
}

absl::Status Export::AddIpcBlock(uintptr_t address) {
  CUdeviceptr base = 0;
  size_t length = 0;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(Driver::Get()->address_range(&base, &length, address),
                                    "to find the allocation around the pool"));
  cudaIpcMemHandle_t handle;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaIpcGetMemHandle(&handle, reinterpret_cast<void*>(base)),
                                    "to export the pool"));
  AddBlock({base, length}).set_cuda_ipc(std::string_view(handle.reserved, sizeof(handle.reserved)));
  return absl::OkStatus();
}

absl::Status Export::AddVmmBlock(Region block) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  if (vmm_files_.size() >= files.rlim_cur / 2) {
    return absl::ResourceExhaustedError(
        "its VMM blocks need more descriptors than `ulimit -n` leaves");
  }
  const Driver& driver = *Driver::Get();
  CUmemGenericAllocationHandle handle = 0;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(driver.retain_handle(&handle, block.data()), "to share this kind of memory"));
  int file = -1;
  const CUresult exported =
      driver.export_handle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  driver.release_handle(handle);
  KVHAUL_RETURN_IF_ERROR(CudaStatus(
      exported, "to export VMM memory, which must be created for POSIX file descriptors"));
  vmm_files_.emplace_back(file);
  AddBlock(block).set_cuda_vmm_fd(file);
  return absl::OkStatus();
}

}  // namespace kvhaul::transport
