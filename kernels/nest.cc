#include "kernels/nest.h"

#include <algorithm>

namespace kvhaul::kernels {
namespace {

// With one row in a page, the next row is the next page.
int64_t RowStep(const Side& side) {
  return side.table != nullptr && side.page_rows == 1 ? side.page_stride : side.row_stride;
}

// How many rows of a whole page are sure to be evenly spaced.
int64_t RowsInPage(const Side& side) {
  if (side.table == nullptr) return INT64_MAX;
  return side.by_slot ? 1 : side.page_rows;
}

int64_t RowsLeftInPage(const Side& side, int64_t row) {
  const int64_t rows = RowsInPage(side);
  // With one row in a page, a division would be much of the time that a row takes.
  return side.table == nullptr || rows == 1 ? rows : rows - (side.first_row + row) % rows;
}

}  // namespace

std::vector<Stretch> Stretches(const Box& box) {
  std::vector<Stretch> stretches;
  const int64_t src_step = RowStep(box.src);
  const int64_t dst_step = RowStep(box.dst);
  for (int64_t row = 0; row < box.rows;) {
    const Stretch next = {
        box.src.RowOffset(row), box.dst.RowOffset(row),
        std::min({box.rows - row, RowsLeftInPage(box.src, row), RowsLeftInPage(box.dst, row)})};
    row += next.rows;
    Stretch* last = stretches.empty() ? nullptr : &stretches.back();
    if (last != nullptr && next.src == last->src + last->rows * src_step &&
        next.dst == last->dst + last->rows * dst_step) {
      last->rows += next.rows;
    } else {
      stretches.push_back(next);
    }
  }
  return stretches;
}

bool PlanesLieWithinPages(const Side& side) {
  return side.planes == nullptr && side.table != nullptr && side.plane_stride < side.page_stride;
}

bool PlanesLieWithinPages(const Box& box) {
  return box.src.planes == nullptr && box.dst.planes == nullptr &&
         (PlanesLieWithinPages(box.src) || PlanesLieWithinPages(box.dst));
}

bool PlanesAlternate(const Box& box) { return box.planes > 1 && PlanesLieWithinPages(box); }

Nest MakeNest(const Box& box, int64_t rows, bool with_planes) {
  Nest nest{.rows = rows, .run_bytes = box.run_bytes};
  const auto add = [&](Loop loop) {
    if (loop.count > 1) nest.loops.push_back(loop);
  };
  for (int d = 0; d < kMaxDims; ++d) add({box.dims[d], box.src.strides[d], box.dst.strides[d]});
  add({rows, RowStep(box.src), RowStep(box.dst)});
  if (with_planes) add({box.planes, box.src.plane_stride, box.dst.plane_stride});
  std::ranges::sort(nest.loops, {}, &Loop::dst_stride);
  while (!nest.loops.empty() && nest.loops[0].src_stride == nest.run_bytes &&
         nest.loops[0].dst_stride == nest.run_bytes) {
    nest.run_bytes *= nest.loops[0].count;
    nest.loops.erase(nest.loops.begin());
  }
  if (nest.loops.empty()) nest.loops.push_back({1, 0, 0});
  return nest;
}

Nest NestOfPage(const Box& box) {
  const int64_t rows = std::min({box.rows, RowsInPage(box.src), RowsInPage(box.dst)});
  return MakeNest(box, rows, PlanesLieWithinPages(box));
}

}  // namespace kvhaul::kernels
