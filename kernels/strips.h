// Walks a box as the fewest, longest runs that are contiguous on both sides, in an order that
// suits caches. The CPU copy and RDMA reads both work from this.

#ifndef KVHAUL_KERNELS_STRIPS_H_
#define KVHAUL_KERNELS_STRIPS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/box.h"

namespace kvhaul::kernels {

// `count` evenly spaced runs of `bytes` each.
struct Strip {
  uintptr_t src;
  uintptr_t dst;
  int64_t bytes;
  int64_t count;
  int64_t src_stride;
  int64_t dst_stride;
};

void ForEachStrip(const Box& box, absl::FunctionRef<void(const Strip&)> visit);

// The same, but no strip reaches from one allocation into another.
void ForEachStripWithinBuffers(const Box& box, absl::FunctionRef<void(const Strip&)> visit);

// How many runs a walk has, at a cost that follows the rows alone.
int64_t CountRuns(const Box& box);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_STRIPS_H_
