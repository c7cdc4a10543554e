// What a request's cache holds and where, worked out with nothing from the planner or the kernels.

#ifndef KVHAUL_TESTS_SUPPORT_CONTENTS_H_
#define KVHAUL_TESTS_SUPPORT_CONTENTS_H_

#include <cstdint>

#include "kvhaul/kvhaul.h"

namespace kvhaul::test {

// Four layers, with attention in the odd ones: 2 KiB for a token, and 17.5 KiB of state.
Model TinyHybrid();
// A layer for each of the rows of 1, 6, 92, 132, 576 and 656 bytes.
Model OddRows();
// One layer with rows of 4 KiB, so that a whole pool is one buffer.
Model OneBuffer();

// The shortest KV or state buffers that hold a layout. Their pointers are null.
Buffers ShapeOfBuffers(const Layout& layout, bool state);

// Sets each selected element to a hash of the seed and of its place in the unsharded cache, at the
// address that layout.h gives for it. Knows nothing of windows, token shards or `group_pages`.
void Paint(const Layout& layout, const Buffers& kv, const Buffers& state,
           const Selection& selection, uint64_t seed);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_CONTENTS_H_
