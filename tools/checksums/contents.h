// The bytes in a pool, which lies in host memory or on the GPU. A CUDA error ends the program.

#ifndef KVHAUL_TOOLS_CHECKSUMS_CONTENTS_H_
#define KVHAUL_TOOLS_CHECKSUMS_CONTENTS_H_

#include "kvhaul/pool.h"

namespace kvhaul::checksums {

// With random elements, which are the same each time, and whatever the order of a page's axes.
void Fill(const Pool& pool);

// The pools are alike. On the GPU it compares in place: to download every request, as `kvhaul
// bench` does, would take far longer than to move it.
bool SameBytes(const Pool& source, const Selection& from, const Pool& destination,
               const Selection& to);

}  // namespace kvhaul::checksums

#endif  // KVHAUL_TOOLS_CHECKSUMS_CONTENTS_H_
