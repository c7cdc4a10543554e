// Chooses the loops that copy a box on the CPU, and how they work out its checksum.

#ifndef KVHAUL_KERNELS_METHOD_CPU_H_
#define KVHAUL_KERNELS_METHOD_CPU_H_

#include <cstdint>

#include "kernels/box.h"
#include "kernels/checksum.h"
#include "kernels/copy_cpu.h"

namespace kvhaul::kernels {

// A transposition has runs of one element, each a single load and store.
inline constexpr int kLongestElement = 4;

// All but the first go a strip at a time, and need runs of at least half a line.
enum class Loops : uint8_t {
  kRuns,
  kStreamed,  // The runs cover whole halves of the destination's lines.
  kCached,    // They do not, or the destination is read next.
  // The same, from rows so far apart that many would push each other out of the first cache, whose
  // sets repeat every 4 KiB. So they wait in the second until they are nearly due.
  kCachedFromAfar,
};

enum class Summing : uint8_t {
  kAnywhere,   // As the runs are copied, wherever they lie.
  kInOrder,    // As the runs are copied, which follow one another in the slot.
  kByLines,    // As a scatter copies such runs, if they are whole lines of the destination.
  kByHalves,   // As a scatter streams its strips.
  kAlongside,  // From the slot, front to back, at the pace of the copy.
  kBehind,     // From the slot, each strip a little after it has been gathered.
  kAhead,      // From the slot, before each part is copied, so that it is fetched only once.
  kAfter,      // From the slot, once all is copied.
};

struct Method {
  Loops loops;
  Summing summing;
};

inline const Side& SideInSlot(const Box& box, const Packed& packed) {
  return packed.is_source ? box.src : box.dst;
}

// The box is coalesced, and not empty.
Loops ChooseLoops(const Box& box, Stores stores);
Method ChooseMethod(const Box& box, Stores stores, Packed packed);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_METHOD_CPU_H_
