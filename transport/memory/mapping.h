#ifndef KVHAUL_TRANSPORT_MEMORY_MAPPING_H_
#define KVHAUL_TRANSPORT_MEMORY_MAPPING_H_

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "transport/memory/export.h"

namespace kvhaul::transport {

// An Export, as this process sees it. Opening and closing may take many milliseconds.
class Mapping {
 public:
  // Without a `gpu` it opens no CUDA context, and so maps only host memory.
  static absl::StatusOr<std::unique_ptr<Mapping>> Open(std::string_view description,
                                                       std::optional<int> gpu);
  explicit Mapping(std::optional<int> gpu) : gpu_(gpu) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  bool in_process() const { return local_ != nullptr; }
  bool gpu_can_read_host() const { return gpu_can_read_host_; }

  // Where a region of the exporter's lies here.
  absl::StatusOr<uintptr_t> Translate(Region theirs) const;

 private:
  using Block = wire::Sharing::Block;
  struct Window {
    Region theirs;
    uintptr_t ours;
  };

  absl::Status OpenLocal(uint64_t id);
  absl::Status OpenBlocks(const wire::Sharing& sharing);
  absl::Status OpenHostFile(int pid, const Block& block);
  absl::Status OpenIpc(const Block& block);
  absl::Status OpenVmm(int pid, std::span<const Block* const> neighbours);

  std::optional<int> gpu_;
  bool gpu_can_read_host_ = false;
  std::vector<Window> windows_;
  std::shared_ptr<const Export::Local> local_;
  std::vector<std::unique_ptr<Allocation>> host_files_;
  std::vector<void*> ipc_blocks_;
  std::vector<Region> vmm_blocks_;
  std::vector<Region> vmm_reservations_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_MEMORY_MAPPING_H_
