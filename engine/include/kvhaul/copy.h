// Copies within this process: offload, reload, fork, compact, change format.
//
// A copy that touches device memory is queued on its stream, and can be captured in a CUDA graph.
// Host memory must then be pinned. Any other copy is done on return. An error changes nothing.

#ifndef KVHAUL_COPY_H_
#define KVHAUL_COPY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul {

// Slots of a pool, in tables that may lie in host or GPU memory. The call checks and copies a table
// on the host. One on the GPU is read by the kernel, in stream order, which skips a bad id.
struct Indices {
  std::span<const int64_t> ids;
  bool by_page = false;  // Each id names a whole page.
  // If not empty, the ids are logical, and slot s lies at map[s]. In the same memory as `ids`.
  std::span<const int64_t> map;
};

enum class CopyMethod : uint8_t {
  kAuto,  // The copy engine for long runs across the bus, and otherwise the kernel.
  kKernel,
  kEngine,  // Merges consecutive slots. It waits for the stream to read `ids` that are on the GPU.
};

struct CopyOptions {
  Stream stream = nullptr;
  // By default all groups, or with Indices those of attention unless a pool has only state.
  std::vector<std::string> groups;
  int first_layer = 0;             // A global layer id.
  std::optional<int> layer_count;  // By default all the rest.
  CopyMethod method = CopyMethod::kAuto;
  int block_quota = 0;  // The most thread blocks to use. 0 takes what fills the memory or the bus.
  // Required with tables on the GPU: a word of device or pinned memory. The kernel sets it to 1 if
  // it skips anything, and never clears it.
  int32_t* skipped = nullptr;
};

// The pools may differ in format, page size and memory. If they are the same pool, the slots may
// overlap: each gets what its source held before the call.
Status Copy(const Pool& from, const Selection& from_pages, const Pool& to,
            const Selection& to_pages, const CopyOptions& options = {});
Status Copy(const Pool& from, const Indices& from_slots, const Pool& to, const Indices& to_slots,
            const CopyOptions& options = {});

}  // namespace kvhaul

#endif  // KVHAUL_COPY_H_
