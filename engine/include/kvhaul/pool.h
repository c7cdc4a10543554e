#ifndef KVHAUL_POOL_H_
#define KVHAUL_POOL_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/layout.h"

struct CUstream_st;

namespace kvhaul {
namespace engine {
struct PoolBody;
}

using Stream = CUstream_st*;  // A cudaStream_t.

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
  // The request's length, and so the position of its state. Equal on both sides.
  int64_t tokens = 0;
  int64_t prefix = 0;                 // Leading tokens to leave out.
  std::vector<int32_t> pages;         // For each attention group that `group_pages` does not name.
  std::optional<int32_t> state_slot;  // For each state group that `group_pages` does not name.
  std::map<std::string, std::vector<int32_t>> group_pages;
  bool by_slot = false;  // The tables hold an id for each slot rather than for each page.
};

// A layout over memory. Thread-safe.
//
// One from Agent::Register or Agent::Allocate can be sent and received. Destroying it unregisters
// it: its transfers are cancelled, and the destructor returns when no transfer and no live peer can
// touch the memory. One made here serves this process alone.
class Pool {
 public:
  // Over the caller's memory, which must outlive the pool.
  static Result<Pool> Wrap(const Layout& layout, const Buffers& kv, const Buffers& state = {});
  // The same for Copy alone, where the KV buffers' addresses are in a table, or in two that follow
  // one another. A table on the GPU is read by each copy, and `memory` says where its buffers lie.
  static Result<Pool> WrapAddresses(const Layout& layout, Memory memory,
                                    std::span<const uint64_t> addresses,
                                    std::span<const uint64_t> more = {});
  // Zeroed: on the current GPU, or pinned on the NUMA node nearest to it.
  static Result<Pool> Allocate(const Layout& layout, Memory memory);

  Pool(Pool&&) noexcept;
  Pool& operator=(Pool&&) noexcept;
  ~Pool();

  const Layout& layout() const;
  const Buffers& kv_buffers() const;
  const Buffers& state_buffers() const;
  // For each state buffer, the length on this rank of the dimension that ranks split.
  std::vector<int64_t> state_shard_dims() const;
  // Where a group of the layout lies: by default the first.
  Result<Memory> memory(std::string_view group = {}) const;

  // The layout's report, with the pool's name and memory.
  std::string ToString() const;
  std::string ToJson() const;

 private:
  friend struct engine::PoolBody;
  explicit Pool(std::unique_ptr<engine::PoolBody> body);
  std::unique_ptr<engine::PoolBody> body_;
};

}  // namespace kvhaul

#endif  // KVHAUL_POOL_H_
