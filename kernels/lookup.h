// Tables that lie on the GPU. The host never reads them, so the kernel checks all that they hold.

#ifndef KVHAUL_KERNELS_LOOKUP_H_
#define KVHAUL_KERNELS_LOOKUP_H_

#include <cstdint>

#include "kernels/launch.h"

namespace kvhaul::kernels {

// From a row of a copy to its slot.
struct SlotLookup {
  static constexpr uint32_t kNoSlot = UINT32_MAX;

  constexpr uint32_t SlotOf(uint32_t row) const {
    const uint32_t within = rows_per_id.Split(row);
    const uint64_t limit = map != nullptr ? map_size : slots;
    const uint64_t id = ids[row];  // A negative one becomes too large.
    if (id >= limit) return kNoSlot;
    uint64_t slot = id * rows_per_id.value + within;
    if (slot >= limit) return kNoSlot;
    if (map != nullptr) slot = map[slot];
    return slot < slots ? slot : kNoSlot;
  }

  const int64_t* ids = nullptr;
  const int64_t* map = nullptr;
  uint32_t map_size = 0;
  uint32_t slots = 0;
  Divisor rows_per_id = Divisor::Of(1);

  bool operator==(const SlotLookup&) const = default;
};

// From a stand-in address, whose top bits number a buffer, to the real one.
struct BufferLookup {
  static constexpr int kOffsetBits = 48;
  static constexpr uintptr_t StandIn(uint64_t buffer) { return buffer << kOffsetBits; }

  constexpr uintptr_t StartOf(uintptr_t stand_in) const {
    const uint64_t buffer = stand_in >> kOffsetBits;
    return buffer < first_size ? first[buffer] : second[buffer - first_size];
  }

  const uint64_t* first = nullptr;
  const uint64_t* second = nullptr;
  uint64_t first_size = 0;

  bool operator==(const BufferLookup&) const = default;
};

// Where a skipped run is said to be. No memory lies there, or anywhere in the run's length after.
inline constexpr uintptr_t kSkippedRun = uintptr_t{1} << 63;
constexpr bool IsSkipped(uintptr_t address) { return address >= kSkippedRun; }

struct SideLookup {
  // `address` is where the run would be if the side's rows followed one another.
  constexpr uintptr_t Correct(const PackedSide& side, uint32_t row, uintptr_t address,
                              uint32_t unit_bytes) const {
    if (slots.ids != nullptr) {
      row += side.first_row;
      uint32_t page = slots.SlotOf(row);
      if (page == SlotLookup::kNoSlot) return kSkippedRun;
      const int64_t within = side.page_rows.Split(page);
      if (!in_order) address += page * side.page_stride + (within - row) * side.row_stride;
    }
    if (buffers.first == nullptr) return address;
    const uintptr_t start = buffers.StartOf(address);
    if (start == 0 || (start & (unit_bytes - 1)) != 0) return kSkippedRun;
    return start + address % BufferLookup::StandIn(1);
  }

  SlotLookup slots;
  BufferLookup buffers;
  // The side is scratch memory, which stands for the slots. A row with a bad id is still skipped.
  bool in_order = false;

  bool operator==(const SideLookup&) const = default;
};

// A second argument, of the kernel that looks up.
struct Lookups {
  bool empty() const { return src == SideLookup{} && dst == SideLookup{}; }

  constexpr void Apply(const PackedBox& box, uint32_t row, uintptr_t& src_run,
                       uintptr_t& dst_run) const {
    src_run = src.Correct(box.src, row, src_run, box.unit_bytes);
    dst_run = dst.Correct(box.dst, row, dst_run, box.unit_bytes);
    if (!IsSkipped(src_run | dst_run)) return;
    src_run = dst_run = kSkippedRun;
    *skipped = 1;
  }

  SideLookup src;
  SideLookup dst;
  int32_t* skipped = nullptr;

  bool operator==(const Lookups&) const = default;
};

using LookupLaunch = Launch<32760 - sizeof(Lookups)>;

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_LOOKUP_H_
