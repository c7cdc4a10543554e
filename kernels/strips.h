// Walks a box as the fewest, longest runs that are contiguous on both sides. The CPU copy and RDMA
// reads both work from this.
//
// The order suits caches, and the CPU's checksum depends on it: plane by plane, unless the planes
// lie within pages; then stretch by stretch; and within a stretch, by the loops of its nest.

#ifndef KVHAUL_KERNELS_STRIPS_H_
#define KVHAUL_KERNELS_STRIPS_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/box.h"
#include "kernels/nest.h"

namespace kvhaul::kernels {

// `count` evenly spaced runs of `bytes` each.
struct Strip {
  Strip Part(int64_t first, int64_t runs) const {
    return {
        src + first * src_stride, dst + first * dst_stride, bytes, runs, src_stride, dst_stride};
  }

  uintptr_t src;
  uintptr_t dst;
  int64_t bytes;
  int64_t count;
  int64_t src_stride;
  int64_t dst_stride;
};

inline Strip InnermostLoop(const Nest& nest, uintptr_t src, uintptr_t dst) {
  const Loop& loop = nest.loops[0];
  return {src, dst, nest.run_bytes, loop.count, loop.src_stride, loop.dst_stride};
}

void WalkLoops(const Nest& nest, size_t level, uintptr_t src, uintptr_t dst,
               absl::FunctionRef<void(const Strip&)> visit);

// A template, so that a nest of one loop makes no call: beside a short row, that would show.
void ForEachStrip(const Box& box, const auto& visit) {
  const std::vector<Stretch> stretches = Stretches(box);
  const bool planes_inside = PlanesLieWithinPages(box);
  Nest nest;
  for (int64_t plane = 0; plane < (planes_inside ? 1 : box.planes); ++plane) {
    const uintptr_t src = box.src.Plane(plane);
    const uintptr_t dst = box.dst.Plane(plane);
    for (const Stretch& stretch : stretches) {
      if (stretch.rows != nest.rows) nest = MakeNest(box, stretch.rows, planes_inside);
      if (nest.loops.size() == 1) {
        visit(InnermostLoop(nest, src + stretch.src, dst + stretch.dst));
      } else {
        WalkLoops(nest, nest.loops.size() - 1, src + stretch.src, dst + stretch.dst, visit);
      }
    }
  }
}

// The same, but no strip reaches from one allocation into another.
void ForEachStripWithinBuffers(const Box& box, absl::FunctionRef<void(const Strip&)> visit);

// Cuts a box into parts of about `bytes`: between planes, or within one between the destination's
// pages. Planes that lie within pages stay together.
void ForEachPart(const Box& box, int64_t bytes, absl::FunctionRef<void(const Box&)> visit);

// How many runs a walk has, at a cost that follows the rows alone.
int64_t CountRuns(const Box& box);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_STRIPS_H_
