#ifndef KVHAUL_POOL_H_
#define KVHAUL_POOL_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kvhaul/layout.h"

namespace kvhaul {

enum class Memory : uint8_t { kHost, kPinned, kDevice };

// How many GPUs this process can use: 0 without a driver. Opens no CUDA context.
int GpuCount();

// Buffer descriptors, as serving engines list them. An item is one page, or one state slot.
struct Buffers {
  std::vector<void*> data_ptrs;
  std::vector<size_t> lengths;
  std::vector<size_t> item_sizes;

  bool operator==(const Buffers&) const = default;
};

// Where one request lies in a pool. Tables start at token 0. Entries that only cover tokens in the
// prefix, or outside a group's window, are ignored.
struct Selection {
  int64_t tokens =
      0;  // The request's length, and so the position of its state. Equal on both sides.
  int64_t prefix = 0;                 // Leading tokens to leave out.
  std::vector<int32_t> pages;         // For each attention group that `group_pages` does not name.
  std::optional<int32_t> state_slot;  // For each state group that `group_pages` does not name.
  std::map<std::string, std::vector<int32_t>> group_pages;
  bool by_slot = false;  // The tables hold an id for each slot rather than for each page.
};

// A layout over memory that is registered with an agent. Thread-safe.
//
// Destroying a pool unregisters it: its transfers are cancelled, and the destructor returns when
// no kernel and no live peer can touch the memory.
class Pool {
 public:
  Pool(Pool&&) noexcept;
  Pool& operator=(Pool&&) noexcept;
  ~Pool();

  const Layout& layout() const;
  const Buffers& kv_buffers() const;
  const Buffers& state_buffers() const;
  // For each state buffer, the length on this rank of the dimension that ranks split.
  std::vector<int64_t> state_shard_dims() const;
  // Where a group of the layout lies.
  Memory memory(size_t group = 0) const;

  // The layout's report, with the pool's name and memory.
  std::string ToString() const;
  std::string ToJson() const;

 private:
  friend class Agent;
  struct Impl;
  explicit Pool(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvhaul

#endif  // KVHAUL_POOL_H_
