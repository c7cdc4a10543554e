#include "kernels/strips.h"

#include <algorithm>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace kvhaul::kernels {
namespace {

// Rows that follow one another at the row stride on both sides.
struct Segment {
  int64_t src;
  int64_t dst;
  int64_t rows;
};

struct Loop {
  int64_t count;
  int64_t src_stride;
  int64_t dst_stride;
};

// The loops over one segment, innermost first. There is always one.
struct Nest {
  int64_t rows = 0;
  int64_t run_bytes = 0;
  absl::InlinedVector<Loop, kMaxDims + 2> loops;
};

// With one row in a page, the next row is the next page.
int64_t RowStep(const Side& side) {
  return side.table != nullptr && side.page_rows == 1 ? side.page_stride : side.row_stride;
}

// How many rows from `row` on are sure to be evenly spaced.
int64_t RowsLeftInPage(const Side& side, int64_t row) {
  if (side.table == nullptr) return INT64_MAX;
  return side.by_slot ? 1 : side.page_rows - (side.first_row + row) % side.page_rows;
}

std::vector<Segment> Segments(const Box& box) {
  std::vector<Segment> segments;
  const int64_t src_step = RowStep(box.src);
  const int64_t dst_step = RowStep(box.dst);
  for (int64_t row = 0; row < box.rows;) {
    const Segment next = {
        box.src.RowOffset(row), box.dst.RowOffset(row),
        std::min({box.rows - row, RowsLeftInPage(box.src, row), RowsLeftInPage(box.dst, row)})};
    row += next.rows;
    Segment* last = segments.empty() ? nullptr : &segments.back();
    if (last != nullptr && next.src == last->src + last->rows * src_step &&
        next.dst == last->dst + last->rows * dst_step) {
      last->rows += next.rows;
    } else {
      segments.push_back(next);
    }
  }
  return segments;
}

bool PlanesLieWithinPages(const Side& side) {
  return side.planes == nullptr && side.table != nullptr && side.plane_stride < side.page_stride;
}

// Where a format keeps the layers of a page together, they are best walked within the page.
bool PlanesLieWithinPages(const Box& box) {
  return box.src.planes == nullptr && box.dst.planes == nullptr &&
         (PlanesLieWithinPages(box.src) || PlanesLieWithinPages(box.dst));
}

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

void Walk(const Nest& nest, size_t level, uintptr_t src, uintptr_t dst,
          absl::FunctionRef<void(const Strip&)> visit) {
  const Loop& loop = nest.loops[level];
  if (level == 0) {
    visit({src, dst, nest.run_bytes, loop.count, loop.src_stride, loop.dst_stride});
    return;
  }
  for (int64_t i = 0; i < loop.count; ++i) {
    Walk(nest, level - 1, src + i * loop.src_stride, dst + i * loop.dst_stride, visit);
  }
}

}  // namespace

void ForEachStrip(const Box& box, absl::FunctionRef<void(const Strip&)> visit) {
  const std::vector<Segment> segments = Segments(box);
  const bool planes_inside = PlanesLieWithinPages(box);
  Nest nest;
  for (int64_t plane = 0; plane < (planes_inside ? 1 : box.planes); ++plane) {
    const uintptr_t src = box.src.Plane(plane);
    const uintptr_t dst = box.dst.Plane(plane);
    for (const Segment& segment : segments) {
      if (segment.rows != nest.rows) nest = MakeNest(box, segment.rows, planes_inside);
      Walk(nest, nest.loops.size() - 1, src + segment.src, dst + segment.dst, visit);
    }
  }
}

void ForEachStripWithinBuffers(const Box& box, absl::FunctionRef<void(const Strip&)> visit) {
  if (PlanesLieWithinPages(box.src) == PlanesLieWithinPages(box.dst))
    return ForEachStrip(box, visit);
  for (int64_t plane = 0; plane < box.planes; ++plane) ForEachStrip(box.Planes(plane, 1), visit);
}

int64_t CountRuns(const Box& box) {
  const bool planes_inside = PlanesLieWithinPages(box);
  Nest nest;
  int64_t runs = 0;
  for (const Segment& segment : Segments(box)) {
    if (segment.rows != nest.rows) nest = MakeNest(box, segment.rows, planes_inside);
    runs += box.planes * segment.rows * box.row_bytes() / nest.run_bytes;
  }
  return runs;
}

}  // namespace kvhaul::kernels
