#include "tests/kernels/interpreter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "kernels/pack.h"

namespace kvhaul::test {
namespace {

using kernels::Lookups;
using kernels::PackedBox;
using kernels::PackedSide;
using Words = std::vector<uint32_t>;

uintptr_t AddressOf(const PackedBox& box, const PackedSide& side, const Words& words,
                    uint32_t unit) {
  uintptr_t address = side.base + box.run_units.Split(unit) * box.unit_bytes;
  for (int d = kernels::kMaxDims - 1; d >= 0; --d) {
    address += box.dims[d].Split(unit) * side.strides[d];
  }
  uint32_t row = side.first_row + box.rows.Split(unit);
  if (side.planes == PackedSide::kNoTable) {
    address += unit * side.plane_stride;
  } else {
    const uint32_t at = side.planes + 2 * unit;
    EXPECT_EQ(at % 2, 0) << "the table of planes is not aligned";
    address += words.at(at) | uintptr_t{words.at(at + 1)} << 32;
  }
  if (side.table != PackedSide::kNoTable) {
    uint32_t page = side.by_slot ? words.at(side.table + row) : row;
    row = side.page_rows.Split(page);
    address += (side.by_slot ? page : words.at(side.table + page)) * side.page_stride;
  }
  return address + row * side.row_stride;
}

uint32_t RowOf(const PackedBox& box, uint32_t unit) {
  unit /= box.run_units.value;
  for (const kernels::Divisor& dim : box.dims) unit /= dim.value;
  return unit % box.rows.value;
}

void RunTile(const PackedBox& box, const Words& words, const Lookups& lookups, uint32_t first) {
  ASSERT_LT(first, box.units);
  ASSERT_LE(box.tile_units, kernels::kTileUnits);
  const uint32_t end = std::min(first + box.tile_units, box.units);
  const uint32_t runs = (end - 1) / box.run_units.value - first / box.run_units.value + 1;
  ASSERT_LE(runs, kernels::kWarpSize) << "each run of a tile needs a lane";
  for (uint32_t unit = first; unit < end; ++unit) {
    uintptr_t src = AddressOf(box, box.src, words, unit);
    uintptr_t dst = AddressOf(box, box.dst, words, unit);
    lookups.Apply(box, RowOf(box, unit), src, dst);
    if (kernels::IsSkipped(dst)) continue;
    ASSERT_EQ((src | dst) % box.unit_bytes, 0) << "a GPU faults on a misaligned access";
    std::memcpy(reinterpret_cast<void*>(dst), reinterpret_cast<const void*>(src), box.unit_bytes);
  }
}

void RunLaunch(const kernels::LaunchHead& head, const Words& words, const Lookups& lookups) {
  ASSERT_GT(head.tiles, 0);
  ASSERT_LE(head.box_count, kernels::LaunchHead::kMaxBoxes);
  for (uint32_t b = 0; b < head.box_count; ++b) {
    const PackedBox& box = head.boxes[b];
    const uint32_t end = b + 1 < head.box_count ? head.boxes[b + 1].first_tile : head.tiles;
    for (uint32_t tile = box.first_tile; tile < end; ++tile) {
      ASSERT_NO_FATAL_FAILURE(
          RunTile(box, words, lookups, (tile - box.first_tile) * box.tile_units));
    }
  }
}

}  // namespace

std::vector<uint32_t> InterpretLaunches(std::span<const kernels::Box> boxes,
                                        const Lookups& lookups) {
  std::vector<uint32_t> used;
  const uint32_t max_words =
      lookups.empty() ? kernels::LargeLaunch::kWords : kernels::LookupLaunch::kWords;
  const auto run = [&](const kernels::LargeLaunch& launch, uint32_t words) {
    ASSERT_LE(words, max_words);
    RunLaunch(launch.head, Words(launch.words, launch.words + words), lookups);
    used.push_back(words);
  };
  kernels::PackLaunches(boxes, run, max_words);
  return used;
}

}  // namespace kvhaul::test
