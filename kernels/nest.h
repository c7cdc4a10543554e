// Cuts the rows of a box into stretches, and orders the loops over each. strips.h walks them.

#ifndef KVHAUL_KERNELS_NEST_H_
#define KVHAUL_KERNELS_NEST_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/box.h"

namespace kvhaul::kernels {

// Rows that follow one another at the row stride on both sides.
struct Stretch {
  int64_t src;
  int64_t dst;
  int64_t rows;
};

struct Loop {
  int64_t count;
  int64_t src_stride;
  int64_t dst_stride;
};

// The loops over one stretch, innermost first. There is always one.
struct Nest {
  int64_t rows = 0;
  int64_t run_bytes = 0;
  absl::InlinedVector<Loop, kMaxDims + 2> loops;
};

std::vector<Stretch> Stretches(const Box& box);

bool PlanesLieWithinPages(const Side& side);
// Where a format keeps the layers of a page together, they are best walked within the page.
bool PlanesLieWithinPages(const Box& box);
// Whether the walk then leaves a plane before it has finished it.
bool PlanesAlternate(const Box& box);

Nest MakeNest(const Box& box, int64_t rows, bool with_planes);
// The nest of a page's rows, which most stretches have if the tables are shuffled.
Nest NestOfPage(const Box& box);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_NEST_H_
