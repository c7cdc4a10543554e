#include "transport/memory/mapping.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "transport/memory/cuda.h"

namespace kvhaul::transport {
namespace {

// Linux 5.6 has them, and our headers are older.
constexpr int kPidfdOpen = 434;
constexpr int kPidfdGetfd = 438;

absl::Status NoGpu() { return absl::FailedPreconditionError("a host pool cannot map GPU memory"); }

absl::StatusOr<Descriptor> TakeDescriptor(int pid, int fd) {
  const Descriptor process(syscall(kPidfdOpen, pid, 0));
  Descriptor taken(process.valid() ? syscall(kPidfdGetfd, process.get(), fd, 0) : -1);
  if (taken.valid()) return taken;
  return absl::ErrnoToStatus(
      errno, "cannot take the source's VMM handles, which needs the right to ptrace it");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Mapping>> Mapping::Open(std::string_view description,
                                                       std::optional<int> gpu) {
  wire::Sharing sharing;
  if (!sharing.ParseFromString(description))
    return absl::InternalError("its description is malformed");
  auto mapping = std::make_unique<Mapping>(gpu);
  const GpuScope scope(gpu);
  const bool own = sharing.pid_namespace() == PidNamespace() && sharing.pid() == getpid();
  KVHAUL_RETURN_IF_ERROR(own ? mapping->OpenLocal(sharing.id()) : mapping->OpenBlocks(sharing));
  return mapping;
}

absl::Status Mapping::OpenLocal(uint64_t id) {
  local_ = Export::FindLocal(id);
  if (local_ == nullptr) return absl::NotFoundError("the source's pool is gone");
  gpu_can_read_host_ = !local_->has_plain_host;
  if (!local_->gpu || !gpu_ || local_->gpu == gpu_) return absl::OkStatus();
  const cudaError_t enabled = cudaDeviceEnablePeerAccess(*local_->gpu, 0);
  const absl::Status status = CudaStatus(enabled, "to reach the source's GPU");
  return enabled == cudaErrorPeerAccessAlreadyEnabled ? absl::OkStatus() : status;
}

absl::Status Mapping::OpenBlocks(const wire::Sharing& sharing) {
  if (!sharing.obstacle().empty()) return absl::FailedPreconditionError(sharing.obstacle());
  std::vector<const Block*> neighbours;
  for (int i = 0; i < sharing.blocks_size(); ++i) {
    const Block& block = sharing.blocks(i);
    if (block.has_cuda_ipc()) {
      KVHAUL_RETURN_IF_ERROR(OpenIpc(block));
      continue;
    }
    if (sharing.pid_namespace() != PidNamespace()) {
      return absl::FailedPreconditionError("the source is in another PID namespace");
    }
    if (block.has_host_file()) {
      KVHAUL_RETURN_IF_ERROR(OpenHostFile(sharing.pid(), block));
      continue;
    }
    neighbours.push_back(&block);
    const Block* next = i + 1 < sharing.blocks_size() ? &sharing.blocks(i + 1) : nullptr;
    if (next != nullptr && next->has_cuda_vmm_fd() &&
        next->address() == block.address() + block.length()) {
      continue;
    }
    KVHAUL_RETURN_IF_ERROR(OpenVmm(sharing.pid(), neighbours));
    neighbours.clear();
  }
  return absl::OkStatus();
}

absl::Status Mapping::OpenHostFile(int pid, const Block& block) {
  // CUDA pins only what is writable. Otherwise the mapping cannot harm the source.
  const SharedFile file = {pid, block.host_file().fd(), block.host_file().inode(), block.length()};
  KVHAUL_ASSIGN_OR_RETURN(auto mapped, Allocation::OfFile(file, /*writable=*/gpu_.has_value()));
  mapped->Prefault();
  gpu_can_read_host_ = gpu_ && mapped->Pin(*gpu_).ok();
  windows_.push_back({{block.address(), block.length()}, mapped->region().address});
  host_files_.push_back(std::move(mapped));
  return absl::OkStatus();
}

absl::Status Mapping::OpenIpc(const Block& block) {
  if (!gpu_) return NoGpu();
  cudaIpcMemHandle_t handle = {};
  std::string_view(block.cuda_ipc()).copy(handle.reserved, sizeof(handle.reserved));
  void* opened = nullptr;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(cudaIpcOpenMemHandle(&opened, handle, cudaIpcMemLazyEnablePeerAccess),
                 "to map the source's pool"));
  ipc_blocks_.push_back(opened);
  windows_.push_back({{block.address(), block.length()}, reinterpret_cast<uintptr_t>(opened)});
  return absl::OkStatus();
}

// Blocks that are neighbours there must be neighbours here, since a buffer may span them.
absl::Status Mapping::OpenVmm(int pid, std::span<const Block* const> neighbours) {
  if (!gpu_) return NoGpu();
  constexpr std::string_view kDoing = "to map the source's VMM memory";
  const Driver& driver = *Driver::Get();
  const uintptr_t start = neighbours.front()->address();
  const Region theirs = {start, neighbours.back()->address() + neighbours.back()->length() - start};
  CUdeviceptr ours = 0;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(driver.reserve_addresses(&ours, theirs.length, 0, 0, 0), kDoing));
  vmm_reservations_.push_back({ours, theirs.length});
  for (const Block* block : neighbours) {
    KVHAUL_ASSIGN_OR_RETURN(const Descriptor file, TakeDescriptor(pid, block->cuda_vmm_fd()));
    CUmemGenericAllocationHandle handle = 0;
    KVHAUL_RETURN_IF_ERROR(
        CudaStatus(driver.import_handle(&handle, reinterpret_cast<void*>(intptr_t{file.get()}),
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
                   kDoing));
    const Region place = {ours + block->address() - start, block->length()};
    const CUresult mapped = driver.map(place.address, place.length, 0, handle, 0);
    driver.release_handle(handle);
    KVHAUL_RETURN_IF_ERROR(CudaStatus(mapped, kDoing));
    vmm_blocks_.push_back(place);
  }
  CUmemAccessDesc access = {};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = *gpu_;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READ;
  KVHAUL_RETURN_IF_ERROR(CudaStatus(driver.set_access(ours, theirs.length, &access, 1), kDoing));
  windows_.push_back({theirs, ours});
  return absl::OkStatus();
}

Mapping::~Mapping() {
  if (!gpu_) return;
  const GpuScope scope(gpu_);
  for (void* block : ipc_blocks_) cudaIpcCloseMemHandle(block);
  for (const Region block : vmm_blocks_) Driver::Get()->unmap(block.address, block.length);
  for (const Region range : vmm_reservations_)
    Driver::Get()->free_addresses(range.address, range.length);
}

absl::StatusOr<uintptr_t> Mapping::Translate(Region theirs) const {
  if (in_process()) return theirs.address;
  for (const Window& window : windows_) {
    if (window.theirs.Contains(theirs))
      return window.ours + (theirs.address - window.theirs.address);
  }
  return absl::OutOfRangeError("a buffer of the source does not lie within one allocation");
}

}  // namespace kvhaul::transport
