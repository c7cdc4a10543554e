// The arguments of one launch of the GPU copy kernel.
//
// They carry the page tables too. So a copy needs no upload and no buffer that outlives the call,
// and can be captured in a CUDA graph.

#ifndef KVHAUL_KERNELS_LAUNCH_H_
#define KVHAUL_KERNELS_LAUNCH_H_

#include <bit>
#include <cstdint>

#include "kernels/box.h"
#include "kernels/checksum.h"

namespace kvhaul::kernels {

inline constexpr uint32_t kWarpSize = 32;
inline constexpr uint32_t kLoadsInFlight = 8;  // For each thread.
// A warp copies one tile at a time: this many units, or fewer if that would be over 32 runs.
inline constexpr uint32_t kTileUnits = kWarpSize * kLoadsInFlight;

// Division of numbers below 2^31, as a multiplication and a shift.
struct Divisor {
  static constexpr Divisor Of(uint32_t value) {
    const uint32_t shift = 31 + std::bit_width(value - 1);
    return {value, static_cast<uint32_t>(((uint64_t{1} << shift) + value - 1) / value), shift};
  }

  constexpr uint32_t Divide(uint32_t n) const { return uint64_t{n} * multiplier >> shift; }

  // Divides `n` in place and returns the remainder.
  constexpr uint32_t Split(uint32_t& n) const {
    const uint32_t whole = n;
    n = Divide(whole);
    return whole - n * value;
  }

  uint32_t value;
  uint32_t multiplier;
  uint32_t shift;

  bool operator==(const Divisor&) const = default;
};

// A Side whose tables are positions in the launch's words, or kNoTable.
struct PackedSide {
  static constexpr uint32_t kNoTable = UINT32_MAX;

  uintptr_t base;
  int64_t plane_stride;
  int64_t page_stride;
  int64_t row_stride;
  int64_t strides[kMaxDims];
  uint32_t planes;
  uint32_t table;
  uint32_t first_row;
  Divisor page_rows;
  bool by_slot;
};

// A box, counted in units: the widest access, up to 16 bytes, that all its addresses allow.
struct PackedBox {
  PackedSide src;
  PackedSide dst;
  Divisor run_units;
  Divisor dims[kMaxDims];
  Divisor rows;
  uint32_t unit_bytes;
  uint32_t units;
  uint32_t tile_units;
  uint32_t first_tile;
};

struct LaunchHead {
  static constexpr uint32_t kMaxBoxes = 8;

  PackedBox boxes[kMaxBoxes];
  uint32_t box_count;
  uint32_t tiles;
};

// A second argument, of the kernel that also sums.
struct Summing {
  Packed packed;
  uint64_t* block_sums;
  bool first;  // Of the copy's launches. The others add to its sums.
};

template <size_t kBytes>
struct Launch {
  static constexpr uint32_t kWords =
      (kBytes - sizeof(LaunchHead) - sizeof(Summing)) / sizeof(uint32_t);

  LaunchHead head;
  alignas(uintptr_t) uint32_t words[kWords];
};

// Larger arguments take longer to launch. CUDA's limit is 32,764 bytes.
using SmallLaunch = Launch<4096>;
using LargeLaunch = Launch<32760>;

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_LAUNCH_H_
