#include "kernels/strips.h"

#include <algorithm>

namespace kvhaul::kernels {

void WalkLoops(const Nest& nest, size_t level, uintptr_t src, uintptr_t dst,
               absl::FunctionRef<void(const Strip&)> visit) {
  if (level == 0) return visit(InnermostLoop(nest, src, dst));
  const Loop& loop = nest.loops[level];
  for (int64_t i = 0; i < loop.count; ++i) {
    WalkLoops(nest, level - 1, src + i * loop.src_stride, dst + i * loop.dst_stride, visit);
  }
}

void ForEachStripWithinBuffers(const Box& box, absl::FunctionRef<void(const Strip&)> visit) {
  if (PlanesLieWithinPages(box.src) == PlanesLieWithinPages(box.dst))
    return ForEachStrip(box, visit);
  for (int64_t plane = 0; plane < box.planes; ++plane) ForEachStrip(box.Planes(plane, 1), visit);
}

void ForEachPart(const Box& box, int64_t bytes, absl::FunctionRef<void(const Box&)> visit) {
  if (box.bytes() <= bytes || PlanesAlternate(box)) return visit(box);
  const int64_t pages = std::max<int64_t>(bytes / (box.dst.page_rows * box.row_bytes()), 1);
  const int64_t most_rows = pages * box.dst.page_rows;
  if (const int64_t planes = most_rows / box.rows; planes > 0) {
    for (int64_t plane = 0; plane < box.planes; plane += planes)
      visit(box.Planes(plane, std::min(planes, box.planes - plane)));
    return;
  }
  for (int64_t plane = 0; plane < box.planes; ++plane) {
    for (int64_t row = 0, rows = 0; row < box.rows; row += rows) {
      rows = std::min(most_rows - (box.dst.first_row + row) % most_rows, box.rows - row);
      visit(box.Planes(plane, 1).Rows(row, rows));
    }
  }
}

int64_t CountRuns(const Box& box) {
  const bool planes_inside = PlanesLieWithinPages(box);
  Nest nest;
  int64_t runs = 0;
  for (const Stretch& stretch : Stretches(box)) {
    if (stretch.rows != nest.rows) nest = MakeNest(box, stretch.rows, planes_inside);
    runs += box.planes * stretch.rows * box.row_bytes() / nest.run_bytes;
  }
  return runs;
}

}  // namespace kvhaul::kernels
