// What the row kernels are asked to do, and how that is cut into launches.

#ifndef KVHAUL_KERNELS_ROWS_JOB_H_
#define KVHAUL_KERNELS_ROWS_JOB_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/lookup.h"

namespace kvhaul::kernels {

inline constexpr uint32_t kFp4Block = 16;   // Values that share an exponent byte.
inline constexpr uint32_t kFp8Block = 128;  // Values that share an fp32 scale.

enum class Element : uint8_t { kByte, kFp8E4m3, kFp8E5m2, kFp16, kBf16, kFp32 };

constexpr uint32_t BytesOf(Element element) {
  if (element == Element::kFp32) return 4;
  return element == Element::kFp16 || element == Element::kBf16 ? 2 : 1;
}

// Rows in paged memory. A row's elements are numbered across three axes, the last one fastest.
struct PagedRows {
  uintptr_t base = 0;
  int64_t page_stride = 0;
  int64_t slot_stride = 0;
  int64_t strides[3] = {};
  Divisor page_size = Divisor::Of(1);
  Divisor middle_size = Divisor::Of(1);
  Divisor inner_size = Divisor::Of(1);
  uint32_t first = 0;  // The number of the element that a segment starts at.
  Element element = Element::kByte;
};

struct Matrix {
  uintptr_t base = 0;
  uint64_t stride = 0;
  uint32_t width = 0;
  Element element = Element::kByte;
};

enum class Encoding : uint8_t { kVerbatim, kCast, kFp8Blocks, kFp4Blocks };

// A matrix, and the stretch of each paged row that it stands for. It is worked on in blocks.
struct Segment {
  constexpr uint32_t block_values() const {
    return encoding == Encoding::kFp4Blocks ? kFp4Block : kFp8Block;
  }
  constexpr uint32_t blocks() const { return (values.width + block_values() - 1) / block_values(); }

  Encoding encoding = Encoding::kVerbatim;
  float scale = 1;  // Of kCast: what the values are divided by.
  Matrix values;
  PagedRows data;
  PagedRows scales;  // Of the encodings in blocks: an element for each block.
};

// Every address must be a multiple of the size of its element.
struct RowJob {
  bool write = false;
  Segment segments[2];  // The second may be empty.
  uint32_t rows = 0;
  SlotLookup lookup;           // If it has ids, they give the slots, and each is checked.
  int32_t* skipped = nullptr;  // Set to 1 if that check fails.
};

// The arguments of one launch. They carry the slots, so that nothing has to outlive the call.
struct RowLaunch {
  static constexpr uint32_t kMaxSlots = 768;
  static constexpr uint32_t kMaxBlocks = 1 << 27;  // Enough for the longest row.

  RowJob job;
  Divisor row_blocks;
  uint32_t first_row;
  uint32_t blocks;
  int32_t slots[kMaxSlots];
};
static_assert(sizeof(RowLaunch) <= 4096, "Larger arguments take longer to launch.");

// `slots` has a valid slot for each row, or is empty if the job looks them up.
void ForEachLaunch(const RowJob& job, std::span<const int32_t> slots, auto run) {
  const uint32_t row_blocks = job.segments[0].blocks() + job.segments[1].blocks();
  uint32_t most_rows = std::max(RowLaunch::kMaxBlocks / row_blocks, 1U);
  if (!slots.empty()) most_rows = std::min(most_rows, RowLaunch::kMaxSlots);
  RowLaunch launch{.job = job, .row_blocks = Divisor::Of(row_blocks)};
  for (; launch.first_row < job.rows; launch.first_row += most_rows) {
    const uint32_t rows = std::min(most_rows, job.rows - launch.first_row);
    launch.blocks = rows * row_blocks;
    if (!slots.empty()) std::ranges::copy(slots.subspan(launch.first_row, rows), launch.slots);
    run(launch);
  }
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_ROWS_JOB_H_
