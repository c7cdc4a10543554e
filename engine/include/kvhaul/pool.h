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

struct CUstream_st;

namespace kvhaul {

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

struct CopyOptions {
  Stream stream = nullptr;
  int block_quota = 0;  // The most thread blocks to use. 0 takes what fills the memory or the bus.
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
  friend Status Copy(const Pool&, const Selection&, const Pool&, const Selection&,
                     const CopyOptions&);
  struct Impl;
  explicit Pool(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// Copies a request between two pools of this process, of any formats. If either has device memory,
// the copy is queued on the stream, and host memory must be pinned. Otherwise it is done on return.
Status Copy(const Pool& from, const Selection& from_pages, const Pool& to,
            const Selection& to_pages, const CopyOptions& options = {});

}  // namespace kvhaul

#endif  // KVHAUL_POOL_H_
