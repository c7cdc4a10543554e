#include "kernels/method_cpu.h"

#include <algorithm>
#include <bit>

#include "kernels/lines_cpu.h"
#include "kernels/nest.h"

namespace kvhaul::kernels {
namespace {

// All of a side's addresses and lengths are multiples of this power of two, at most a line.
int64_t AlignmentOf(const Box& box, const Side& side) {
  uintptr_t bits = kLine | box.run_bytes | side.page_stride | side.row_stride;
  for (const int64_t stride : side.strides) bits |= stride;
  for (int64_t plane = 0; plane < box.planes; ++plane) bits |= side.Plane(plane);
  return int64_t{1} << std::countr_zero(bits);
}

// What the choices rest on.
struct Shape {
  explicit Shape(const Box& given)
      : box(given), nest(NestOfPage(box)), dst_alignment(AlignmentOf(box, box.dst)) {}

  const Box& box;
  Nest nest;
  int64_t dst_alignment;
};

// Longer runs are worth listing one by one, and the middles of those with partial lines worth
// streaming. Tables of slots are left out, since their runs may have any length.
Loops ChooseLoops(const Shape& shape, Stores stores) {
  const Box& box = shape.box;
  const Loop& inner = shape.nest.loops[0];
  const int64_t run_bytes = shape.nest.run_bytes;
  if (!CanMoveLines() || box.src.by_slot || box.dst.by_slot) return Loops::kRuns;
  if (inner.count == 1 || box.run_bytes < kHalfLine) return Loops::kRuns;
  if (stores == Stores::kStreaming && shape.dst_alignment == kLine)
    return run_bytes < 8 * kLine ? Loops::kStreamed : Loops::kRuns;
  if (run_bytes >= 4 * kLine) return Loops::kRuns;
  const bool adjoin = inner.dst_stride == run_bytes;
  // Half lines stream well only if the other halves follow at once.
  if (stores == Stores::kStreaming)
    return adjoin && shape.dst_alignment == kHalfLine ? Loops::kStreamed : Loops::kCached;
  // A gather's strips are summed one by one, which needs them without gaps and not tiny.
  if (!adjoin || inner.count * run_bytes < 4 * kLine) return Loops::kRuns;
  // Heads that are far apart do no harm if the next row of each is near.
  return box.src.row_stride >= 16 * kLine ? Loops::kCachedFromAfar : Loops::kCached;
}

bool IsDense(const Box& box, const Side& side) {
  const Side dense = box.Dense(side.base);
  for (int d = 0; d < kMaxDims; ++d) {
    if (box.dims[d] > 1 && side.strides[d] != dense.strides[d]) return false;
  }
  return side.planes == nullptr && side.table == nullptr && side.row_stride == dense.row_stride &&
         side.plane_stride == dense.plane_stride;
}

// Whether all the runs are batched, and follow one another in a dense slot.
bool IsWalkedInOrder(const Box& box, Packed packed) {
  if (box.run_bytes <= kLongestElement || PlanesAlternate(box)) return false;
  return std::ranges::is_sorted(MakeNest(box, box.rows, /*with_planes=*/false).loops, {},
                                packed.is_source ? &Loop::src_stride : &Loop::dst_stride);
}

bool ScattersWords(const Box& box, Packed packed) {
  return packed.is_source && (AlignmentOf(box, box.src) | packed.slot) % 8 == 0;
}

Summing ChooseForStrips(const Box& box, Stores stores, Loops loops, Packed packed) {
  if (!packed.is_source) return stores == Stores::kCached ? Summing::kBehind : Summing::kAnywhere;
  if (loops == Loops::kStreamed && ScattersWords(box, packed)) return Summing::kByHalves;
  // A scatter may read its slot at any time, since that is full from the start.
  return IsDense(box, box.src) ? Summing::kAlongside : Summing::kAnywhere;
}

// Runs of a line or less, and short ones with partial lines, cost more to sum one by one than to
// read from the slot.
Summing ChooseForRuns(const Shape& shape, Packed packed) {
  const Box& box = shape.box;
  const int64_t run_bytes = shape.nest.run_bytes;
  if (!CanMoveLines() || !IsDense(box, SideInSlot(box, packed))) return Summing::kAnywhere;
  if (packed.is_source && run_bytes <= kLongestElement) return Summing::kAhead;
  if (run_bytes < kLine) return Summing::kAfter;
  const bool whole_lines = shape.dst_alignment == kLine;
  if (IsWalkedInOrder(box, packed))
    return whole_lines && ScattersWords(box, packed) ? Summing::kByLines : Summing::kInOrder;
  const bool is_short = run_bytes < (whole_lines ? 2 : 16) * kLine;
  return packed.is_source && is_short ? Summing::kAlongside : Summing::kAnywhere;
}

}  // namespace

Loops ChooseLoops(const Box& box, Stores stores) { return ChooseLoops(Shape(box), stores); }

Method ChooseMethod(const Box& box, Stores stores, Packed packed) {
  const Shape shape(box);
  const Loops loops = ChooseLoops(shape, stores);
  return {loops, loops == Loops::kRuns ? ChooseForRuns(shape, packed)
                                       : ChooseForStrips(box, stores, loops, packed)};
}

}  // namespace kvhaul::kernels
