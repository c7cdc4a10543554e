#ifndef KVHAUL_KERNELS_COPY_CPU_H_
#define KVHAUL_KERNELS_COPY_CPU_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/box.h"
#include "kernels/checksum.h"

namespace kvhaul::kernels {

enum class Stores : uint8_t {
  kCached,     // The destination is read next, as a staging slot is.
  kStreaming,  // It is not, so skip fetching the lines that are about to be overwritten.
};

// What a checksum is worked out in. A CPU without AVX2 does without either.
enum class Vectors : uint8_t { kAvx2, kAvx512 };
Vectors WidestVectors();  // No wider ones may be asked for on this CPU.
Vectors FastestVectors();

// The CPU twin of CopyOnGpu, on the calling thread.
void CopyOnCpu(std::span<const Box> boxes, Stores stores);
// The same, and returns the checksum of what it copied.
uint64_t CopyAndSumOnCpu(std::span<const Box> boxes, Stores stores, Packed packed,
                         Vectors vectors = FastestVectors());

// Moves what this core has just read, front to back, out of its own cache into the shared one.
void HandBackFromCache(std::span<const std::byte> read);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_COPY_CPU_H_
