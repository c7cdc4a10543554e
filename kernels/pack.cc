#include "kernels/pack.h"

#include <algorithm>
#include <cstring>

#include "absl/container/inlined_vector.h"

namespace kvhaul::kernels {
namespace {

constexpr int64_t kMaxUnits = int64_t{1} << 30;  // Of a packed box, so that Divisor is exact.
constexpr int64_t kMaxPlanes = 128;

int64_t RowsPerEntry(const Side& side) { return side.by_slot ? 1 : side.page_rows; }

std::span<const uintptr_t> PlaneTable(const Box& box, const Side& side) {
  return {side.planes, side.planes == nullptr ? 0 : static_cast<size_t>(box.planes)};
}

std::span<const int32_t> PageTable(const Box& box, const Side& side) {
  if (side.table == nullptr) return {};
  const int64_t per_entry = RowsPerEntry(side);
  return {side.table + side.first_row / per_entry,
          side.table + (side.first_row + box.rows - 1) / per_entry + 1};
}

int64_t UnitBytes(const Box& box) {
  uint64_t bits = 16 | box.run_bytes;
  for (const Side* side : {&box.src, &box.dst}) {
    bits |= side->base | side->plane_stride | side->page_stride | side->row_stride;
    for (const int64_t stride : side->strides) bits |= stride;
    for (const uintptr_t plane : PlaneTable(box, *side)) bits |= plane;
  }
  return int64_t{1} << std::countr_zero(bits);
}

class Packer {
 public:
  Packer(absl::FunctionRef<void(const LargeLaunch&, uint32_t)> launch, uint32_t max_words)
      : launch_(launch), max_words_(max_words) {
    Reset();
  }

  // Cuts the box into parts that each fit an empty launch.
  void Add(const Box& box) {
    const int64_t unit_bytes = UnitBytes(box);
    const int64_t row_units = box.row_bytes() / unit_bytes;
    const int64_t planes = std::min({box.planes, kMaxPlanes, kMaxUnits / row_units});
    int64_t rows = kMaxUnits / row_units / planes;
    // What remains for each side's page table, beside two tables of planes and some padding.
    const int64_t max_entries = (max_words_ - 4 * kMaxPlanes) / 2 - 4;
    for (const Side* side : {&box.src, &box.dst}) {
      if (side->table != nullptr) rows = std::min(rows, max_entries * RowsPerEntry(*side));
    }
    for (int64_t row = 0; row < box.rows; row += rows) {
      for (int64_t plane = 0; plane < box.planes; plane += planes) {
        const Box part = box.Rows(row, std::min(rows, box.rows - row))
                             .Planes(plane, std::min(planes, box.planes - plane));
        while (!TryAppend(part, unit_bytes)) Flush();
      }
    }
  }

  void Flush() {
    if (arguments_.head.box_count != 0) launch_(arguments_, words_);
    Reset();
  }

 private:
  struct Stored {
    std::span<const std::byte> table;
    uint32_t position;
  };

  void Reset() {
    arguments_.head.box_count = arguments_.head.tiles = 0;
    words_ = 0;
    stored_.clear();
    overflowed_ = false;
  }

  bool TryAppend(const Box& box, int64_t unit_bytes) {
    LaunchHead& head = arguments_.head;
    if (head.box_count == LaunchHead::kMaxBoxes) return false;
    PackedBox& packed = head.boxes[head.box_count];
    packed.src = Pack(box, box.src);
    packed.dst = Pack(box, box.dst);
    if (overflowed_) return false;
    packed.run_units = Divisor::Of(box.run_bytes / unit_bytes);
    for (int d = 0; d < kMaxDims; ++d) packed.dims[d] = Divisor::Of(box.dims[d]);
    packed.rows = Divisor::Of(box.rows);
    packed.unit_bytes = unit_bytes;
    packed.units = box.bytes() / unit_bytes;
    packed.tile_units = kWarpSize * std::min(kLoadsInFlight, packed.run_units.value);
    packed.first_tile = head.tiles;
    head.tiles += (packed.units + packed.tile_units - 1) / packed.tile_units;
    ++head.box_count;
    return true;
  }

  PackedSide Pack(const Box& box, const Side& side) {
    const bool paged = side.table != nullptr;
    const int64_t unpaged_row = side.looked_up ? side.first_row : 0;
    return {
        .base = side.base + (paged || side.looked_up ? 0 : side.RowOffset(0)),
        .plane_stride = side.plane_stride,
        .page_stride = side.page_stride,
        .row_stride = side.row_stride,
        .strides = {side.strides[0], side.strides[1], side.strides[2]},
        .planes = Store(std::as_bytes(PlaneTable(box, side))),
        .table = Store(std::as_bytes(PageTable(box, side))),
        .first_row =
            static_cast<uint32_t>(paged ? side.first_row % RowsPerEntry(side) : unpaged_row),
        .page_rows = Divisor::Of(side.page_rows),
        .by_slot = side.by_slot,
    };
  }

  // Keys and values share their page table, which is then stored once.
  uint32_t Store(std::span<const std::byte> table) {
    if (table.empty()) return PackedSide::kNoTable;
    for (const Stored& stored : stored_) {
      if (stored.table.data() == table.data() && stored.table.size() >= table.size()) {
        return stored.position;
      }
    }
    const uint32_t words = (table.size() + 7) / 8 * 2;
    overflowed_ |= words_ + words > max_words_;
    if (overflowed_) return PackedSide::kNoTable;
    std::memcpy(&arguments_.words[words_], table.data(), table.size());
    stored_.push_back({table, words_});
    words_ += words;
    return stored_.back().position;
  }

  absl::FunctionRef<void(const LargeLaunch&, uint32_t)> launch_;
  uint32_t max_words_;
  LargeLaunch arguments_;
  uint32_t words_;
  absl::InlinedVector<Stored, 4 * LaunchHead::kMaxBoxes> stored_;
  bool overflowed_;
};

}  // namespace

void PackLaunches(std::span<const Box> boxes,
                  absl::FunctionRef<void(const LargeLaunch&, uint32_t words)> launch,
                  uint32_t max_words) {
  Packer packer(launch, max_words);
  for (const Box& box : boxes) {
    if (box.bytes() != 0) packer.Add(box.Coalesced());
  }
  packer.Flush();
}

}  // namespace kvhaul::kernels
