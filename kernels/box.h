// A box is a copy of planes x rows x dimensions x one contiguous run. Rows are found through a page
// table on each side; all else is strides.

#ifndef KVHAUL_KERNELS_BOX_H_
#define KVHAUL_KERNELS_BOX_H_

#include <array>
#include <cstdint>
#include <span>

namespace kvhaul::kernels {

inline constexpr int kMaxDims = 3;

// Where one end of a box lies. It borrows its tables, which are in host memory.
struct Side {
  // Plane p starts at base + planes[p], or without that table at base + p * plane_stride.
  uintptr_t base = 0;
  const uintptr_t* planes = nullptr;
  int64_t plane_stride = 0;

  // The box's row r is row first_row + r of the table, which has an id for each page, or for each
  // slot. Without a table, rows follow one another at row_stride.
  const int32_t* table = nullptr;
  bool by_slot = false;
  bool looked_up = false;  // Its table is on the GPU instead: see lookup.h.
  int32_t page_rows = 1;
  int64_t first_row = 0;
  int64_t page_stride = 0;
  int64_t row_stride = 0;

  std::array<int64_t, kMaxDims> strides = {};

  uintptr_t Plane(int64_t plane) const {
    return base + (planes != nullptr ? planes[plane] : plane * plane_stride);
  }

  int64_t RowOffset(int64_t row) const {
    if (table == nullptr) return (first_row + row) * row_stride;
    const auto index = static_cast<uint32_t>(first_row + row);
    const uint32_t slot = by_slot ? table[index] : index;
    const uint32_t page = slot / page_rows;
    return (by_slot ? page : table[page]) * page_stride + slot % page_rows * row_stride;
  }
};

// The two sides must not overlap, and a row has at most 2^30 bytes.
struct Box {
  int64_t planes = 1;
  int64_t rows = 1;
  std::array<int64_t, kMaxDims> dims = {1, 1, 1};  // Outermost first.
  int64_t run_bytes = 0;
  Side src;
  Side dst;

  int64_t row_bytes() const { return dims[0] * dims[1] * dims[2] * run_bytes; }
  int64_t bytes() const { return planes * rows * row_bytes(); }

  Box Planes(int64_t first, int64_t count) const;
  Box Rows(int64_t first, int64_t count) const;

  // A side on which the box lies without gaps, from `base`.
  Side Dense(uintptr_t base) const;

  // The same copy, with every dimension that continues the run on both sides folded into it.
  Box Coalesced() const;
};

inline int64_t BytesOf(std::span<const Box> boxes) {
  int64_t bytes = 0;
  for (const Box& box : boxes) bytes += box.bytes();
  return bytes;
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_BOX_H_
