#ifndef KVHAUL_TRANSPORT_MEMORY_EXPORT_H_
#define KVHAUL_TRANSPORT_MEMORY_EXPORT_H_

#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "transport/memory/allocation.h"
#include "transport/memory/sharing.pb.h"

namespace kvhaul::transport {

// Differs between machines, and between boots of one.
std::string MachineId();
uint64_t PidNamespace();

// Memory that Mapping::Open can map, in this process always, and in another if its kind allows.
class Export {
 public:
  // What a mapping within this process holds.
  struct Local {
    std::optional<int> gpu;
    bool has_plain_host = false;
    std::promise<void> alive;  // Broken when the last holder lets go.
  };

  // `regions` are by rising address. `host_file` is the shareable allocation that those in host
  // memory lie in, if there is one.
  Export(std::span<const Region> regions, const Allocation* host_file);
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export();  // Waits for mappings within this process, which have only plain pointers.

  std::string Describe() const { return sharing_.SerializeAsString(); }

  static std::shared_ptr<const Local> FindLocal(uint64_t id);

 private:
  absl::Status AddDeviceRegion(Region region, int gpu);
  absl::Status AddIpcBlock(uintptr_t address);
  absl::Status AddVmmBlock(Region block);
  wire::Sharing::Block& AddBlock(Region block);

  wire::Sharing sharing_;
  uintptr_t covered_ = 0;  // Where the last block ends.
  std::vector<Descriptor> vmm_files_;
  std::shared_ptr<Local> local_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_MEMORY_EXPORT_H_
