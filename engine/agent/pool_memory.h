#ifndef KVHAUL_ENGINE_AGENT_POOL_MEMORY_H_
#define KVHAUL_ENGINE_AGENT_POOL_MEMORY_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kvhaul/pool.h"
#include "transport/memory/allocation.h"

namespace kvhaul::engine {

// Buffers that are known to fit a layout, and what kind of memory they are.
struct PoolMemory {
  static absl::StatusOr<PoolMemory> Wrap(const Layout& layout, const Buffers& kv,
                                         const Buffers& state);
  static absl::StatusOr<PoolMemory> Allocate(const Layout& layout, Memory memory);

  // All that the layout uses, by rising address, with those that overlap merged.
  std::vector<transport::Region> Regions() const;

  std::shared_ptr<const Layout> layout;
  Buffers kv;
  Buffers state;
  std::vector<Memory> memory;                         // By group.
  std::optional<int> gpu;                             // Of its device memory.
  std::unique_ptr<transport::Allocation> allocation;  // If kvhaul made it.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_POOL_MEMORY_H_
