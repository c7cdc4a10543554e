#include "tests/kernels/scenario.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace kvhaul::testing {
namespace {

using kernels::Box;
using kernels::Side;

constexpr int64_t kGuardBytes = 256;

// Written from the comments of Side, without its methods.
int64_t OffsetOfRun(const Box& box, const Side& side, int64_t run) {
  int64_t offset = side.base;
  for (int d = kernels::kMaxDims - 1; d >= 0; --d) {
    offset += run % box.dims[d] * side.strides[d];
    run /= box.dims[d];
  }
  const int64_t plane = run / box.rows;
  offset += side.planes == nullptr ? plane * side.plane_stride : side.planes[plane];
  const int64_t row = side.first_row + run % box.rows;
  if (side.table == nullptr) return offset + row * side.row_stride;
  const int64_t slot =
      side.by_slot ? side.table[row]
                   : side.table[row / side.page_rows] * side.page_rows + row % side.page_rows;
  return offset + slot / side.page_rows * side.page_stride +
         slot % side.page_rows * side.row_stride;
}

Bytes Payload(int64_t count) {
  Bytes payload = GuardBytes(count, 1);
  for (uint8_t& byte : payload) byte |= kPayloadBit;
  return payload;
}

}  // namespace

const int32_t* Scenario::AddTable(int64_t entries, bool shuffled) {
  std::vector<int32_t>& table = page_tables_.emplace_back(entries);
  std::iota(table.begin(), table.end(), 0);
  if (shuffled) std::ranges::shuffle(table, std::mt19937(page_tables_.size()));
  return table.data();
}

Side Scenario::Lay(const Box& box, const Arrangement& how, int64_t& arena_bytes) {
  Side side{
      .by_slot = how.by_slot, .page_rows = std::max(how.page_rows, 1), .first_row = how.first_row};
  side.base = (arena_bytes / kGuardBytes + 2) * kGuardBytes + how.misalignment;
  int64_t bytes = box.run_bytes;
  const auto nest = [&](int64_t& stride, int64_t count) {
    stride = bytes;
    bytes *= count;
  };
  const auto nest_dimension = [&](int from_inside) {
    const int d = how.transposed ? from_inside : kernels::kMaxDims - 1 - from_inside;
    nest(side.strides[d], box.dims[d]);
  };
  const int in_row = kernels::kMaxDims - (how.heads_first ? 1 : 0);
  for (int i = 0; i < in_row; ++i) nest_dimension(i);
  bytes += how.row_padding;
  nest(side.row_stride, side.page_rows);
  bytes += how.head_padding;
  if (how.heads_first) nest_dimension(in_row);
  bytes += how.page_padding;
  if (how.planes_in_pages) nest(side.plane_stride, box.planes);
  // Without a table, one plane's rows follow those of the last, as in a slot.
  const int64_t pages =
      how.page_rows == 0 ? box.rows : (how.first_row + box.rows) / how.page_rows + 1;
  nest(side.page_stride, pages);
  bytes += how.plane_padding;
  if (!how.planes_in_pages) nest(side.plane_stride, box.planes);
  arena_bytes = side.base + how.first_row * side.row_stride + bytes + kGuardBytes;

  if (how.page_rows != 0) {
    side.table = AddTable(how.by_slot ? pages * side.page_rows : pages, how.shuffled);
  }
  if (how.plane_table) {
    std::vector<uintptr_t>& planes = plane_tables_.emplace_back();
    for (int64_t p = box.planes - 1; p >= 0; --p) planes.push_back(p * side.plane_stride);
    side.planes = planes.data();
    side.plane_stride = 0;
  }
  return side;
}

Scenario& Scenario::Add(Box box, const Arrangement& source, const Arrangement& destination) {
  box.src = Lay(box, source, source_bytes_);
  box.dst = Lay(box, destination, destination_bytes_);
  boxes_.push_back(box);
  return *this;
}

::testing::AssertionResult Scenario::Check(Memory source, Memory destination,
                                           CopyFunction copy) const {
  Arena from(source, source_bytes_);
  Arena to(destination, destination_bytes_);
  const Bytes payload = Payload(from.size());
  Bytes expected = GuardBytes(to.size(), 2);
  from.Write(0, payload);
  to.Write(0, expected);

  std::vector<Box> boxes = boxes_;
  for (Box& box : boxes) {
    for (int64_t run = 0; run < box.bytes() / box.run_bytes; ++run) {
      std::copy_n(&payload[OffsetOfRun(box, box.src, run)], box.run_bytes,
                  &expected[OffsetOfRun(box, box.dst, run)]);
    }
    box.src.base += from.address();
    box.dst.base += to.address();
  }
  copy(boxes);
  return SameBytes(to.Read(0, to.size()), expected);
}

Bytes Scenario::CopiedBytes(bool in_source) const {
  const Bytes payload = Payload(source_bytes_);
  Bytes copied(in_source ? source_bytes_ : destination_bytes_);
  for (const Box& box : boxes_) {
    for (int64_t run = 0; run < box.bytes() / box.run_bytes; ++run) {
      std::copy_n(&payload[OffsetOfRun(box, box.src, run)], box.run_bytes,
                  &copied[OffsetOfRun(box, in_source ? box.src : box.dst, run)]);
    }
  }
  return copied;
}

Scenario OddRows(int64_t row_bytes) {
  Scenario scenario;
  for (const int from : {0, 1, 2, 4, 8}) {
    for (const int to : {0, 3, 8, 16}) {
      scenario.Add({.planes = 2, .rows = 37, .run_bytes = row_bytes},
                   {.page_rows = 4, .first_row = 3, .misalignment = from},
                   {.page_rows = 16, .by_slot = to == 8, .misalignment = to});
    }
  }
  return scenario;
}

Scenario HeadsOf(int64_t bytes, int heads) {
  const Box box = {.planes = 2, .rows = 131, .dims = {heads, 1, 1}, .run_bytes = bytes};
  Scenario scenario;
  for (Arrangement pool : {Arrangement{.page_rows = 16, .first_row = 5},
                           {.page_rows = 2, .plane_table = true},
                           {.page_rows = 70, .planes_in_pages = true},
                           {.page_rows = 4, .row_padding = 16},
                           {.page_rows = 4, .planes_in_pages = true, .row_padding = 1024},
                           {.page_rows = 4, .head_padding = 16, .page_padding = 16},
                           {.page_rows = 70, .page_padding = 16, .plane_padding = 32},
                           {.page_rows = 4, .plane_padding = 16},
                           {.page_rows = 4, .misalignment = 16}}) {
    pool.heads_first = true;
    scenario.Add(box, pool, {})
        .Add(box, pool, {.misalignment = 3})
        .Add(box, {}, pool)
        .Add(box, {.misalignment = 4}, pool)
        .Add(box, {.misalignment = 8}, pool)
        .Add(box, {.page_rows = 7}, pool);
  }
  return scenario;
}

Scenario LongTables(int64_t rows) {
  Scenario scenario;
  scenario.Add({.planes = 2, .rows = rows, .run_bytes = 16},
               {.page_rows = 4, .by_slot = true, .plane_table = true},
               {.page_rows = 3, .first_row = 2, .plane_table = true});
  return scenario;
}

Scenario ManyPlanes() {
  Scenario scenario;
  scenario.Add({.planes = 300, .rows = 5, .run_bytes = 48}, {.page_rows = 2, .plane_table = true},
               {.page_rows = 4, .planes_in_pages = true});
  return scenario;
}

Scenario RandomBoxes(int count, uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto arrangement = [&]() -> Arrangement {
    const int page_rows = below(6);
    return {.page_rows = page_rows,
            .by_slot = page_rows != 0 && below(3) == 0,
            .shuffled = below(2) == 0,
            .first_row = below(7),
            .plane_table = below(3) == 0,
            .planes_in_pages = page_rows != 0 && below(3) == 0,
            .transposed = below(3) == 0,
            .heads_first = page_rows != 0 && below(3) == 0,
            .row_padding = below(4) == 0 ? 1 << below(5) : 0,
            .plane_padding = below(4) == 0 ? 1 << below(8) : 0,
            .misalignment = below(4) == 0 ? below(16) : 0};
  };
  Scenario scenario;
  for (int i = 0; i < count; ++i) {
    const Box shape = {.planes = 1 + below(3),
                       .rows = below(20),
                       .dims = {1 + below(3), 1 + below(3), 1 + below(3)},
                       .run_bytes = (1 + below(10)) << below(6)};
    const Arrangement source = arrangement();
    const Arrangement destination = arrangement();
    scenario.Add(shape, source, destination);
    const Arrangement slot = {.first_row = below(2), .misalignment = below(2) * below(64)};
    i % 2 == 0 ? scenario.Add(shape, source, slot) : scenario.Add(shape, slot, destination);
  }
  return scenario;
}

}  // namespace kvhaul::testing
