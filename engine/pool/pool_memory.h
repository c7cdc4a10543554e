#ifndef KVHAUL_ENGINE_POOL_POOL_MEMORY_H_
#define KVHAUL_ENGINE_POOL_POOL_MEMORY_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/route/binding.h"
#include "kernels/lookup.h"
#include "kvhaul/pool.h"
#include "transport/memory/allocation.h"

namespace kvhaul::engine {

// Buffers that are known to fit a layout, and what kind of memory they are.
struct PoolMemory {
  static absl::StatusOr<PoolMemory> Wrap(const Layout& layout, const Buffers& kv,
                                         const Buffers& state);
  static absl::StatusOr<PoolMemory> WrapAddresses(const Layout& layout, Memory memory,
                                                  std::span<const uint64_t> first,
                                                  std::span<const uint64_t> second);
  // Its case of tables that are on a GPU, and have been counted.
  static PoolMemory BehindTables(const Layout& layout, Memory memory, int gpu,
                                 std::span<const uint64_t> first, std::span<const uint64_t> second);
  static absl::StatusOr<PoolMemory> Allocate(const Layout& layout, Memory memory);

  // All that the layout uses, by rising address, with those that overlap merged.
  std::vector<transport::Region> Regions() const;

  std::shared_ptr<const Layout> layout;
  Buffers kv;
  Buffers state;
  Addresses addresses;
  kernels::BufferLookup buffer_lookup;  // If only the GPU knows them. `addresses` then stand in.
  bool overlaid = false;                // Two groups may share bytes.
  std::vector<Memory> memory;           // By group.
  std::optional<int> gpu;               // Of its device memory.
  std::unique_ptr<transport::Allocation> allocation;                // If kvhaul made it.
  std::shared_ptr<const void> identity = std::make_shared<char>();  // For the routes from it.
};

// Zeroed: on the current GPU, or pinned near it.
absl::StatusOr<std::unique_ptr<transport::Allocation>> AllocateBytes(size_t bytes, Memory memory);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_POOL_POOL_MEMORY_H_
