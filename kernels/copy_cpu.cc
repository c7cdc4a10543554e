#include "kernels/copy_cpu.h"

#include <algorithm>

#include "kernels/batches_cpu.h"
#include "kernels/line_sums_cpu.h"
#include "kernels/nest.h"
#include "kernels/runs_cpu.h"
#include "kernels/strips.h"
#include "kernels/sums_cpu.h"

namespace kvhaul::kernels {
namespace {

bool IsDense(const Box& box, const Side& side) {
  const Side dense = box.Dense(side.base);
  return side.planes == nullptr && side.table == nullptr && side.strides == dense.strides &&
         side.row_stride == dense.row_stride && side.plane_stride == dense.plane_stride;
}

// Whether all the runs are batched, and follow one another in a dense slot.
bool IsWalkedInOrder(const Box& box, const Slot& slot) {
  if (box.Coalesced().run_bytes <= kLongestElement) return false;
  if (PlanesLieWithinPages(box) && box.planes > 1) return false;
  return std::ranges::is_sorted(MakeNest(box, box.rows, /*with_planes=*/false).loops, {},
                                slot.is_source ? &Loop::src_stride : &Loop::dst_stride);
}

enum class Summing : uint8_t {
  kInOrder,    // As the runs are copied, which follow one another in the slot.
  kAnywhere,   // The same, wherever they lie.
  kAlongside,  // From the slot, front to back, at the pace of the copy.
  kAhead,      // From the slot, before each part is copied, so that it is fetched only once.
  kAfter,      // From the slot, once all is copied.
};

// Runs of a line or less, and short ones with partial lines, cost more to sum one by one than to
// read from the slot. A scatter may read it at any time, since it is full from the start.
Summing ChooseSumming(const Box& box, const Slot& slot, Stores stores) {
  if (!CanMoveLines() || !IsDense(box, slot.Of(box))) return Summing::kAnywhere;
  const int64_t run_bytes = NestOfPage(box).run_bytes;
  if (!PaysToCopyByStrips(box, stores)) {
    if (slot.is_source && run_bytes <= kLongestElement) return Summing::kAhead;
    if (run_bytes < kLine) return Summing::kAfter;
    if (IsWalkedInOrder(box, slot)) return Summing::kInOrder;
  }
  const bool alongside = slot.is_source && run_bytes < (WritesWholeLines(box) ? 2 : 16) * kLine;
  return alongside ? Summing::kAlongside : Summing::kAnywhere;
}

void CopyAndSumBox(auto& copier, const Box& box, Summing summing, Stores stores) {
  constexpr int64_t kPartBytes = 256 << 10;
  PlainCopier plain;
  copier.set_in_order(summing == Summing::kInOrder);
  switch (summing) {
    case Summing::kInOrder:
      return CopyByRuns(copier, box, stores);
    case Summing::kAnywhere:
      return CopyBox(copier, box, stores);
    case Summing::kAlongside:
      return copier.SumAlongside(box, [&](auto& paced) { CopyBox(paced, box, stores); });
    case Summing::kAhead:
      return ForEachPart(box, kPartBytes, [&](const Box& part) {
        copier.SumFromSlot(part);
        CopyByRuns(plain, part, stores);
      });
    case Summing::kAfter:
      CopyByRuns(plain, box, stores);
      return copier.SumFromSlot(box);
  }
}

template <typename LineSum>
uint64_t CopyAndSum(std::span<const Box> boxes, Stores stores, Packed packed) {
  const Slot slot = {packed};
  SummingCopier<LineSum> copier(slot);
  for (const Box& box : boxes) CopyAndSumBox(copier, box, ChooseSumming(box, slot, stores), stores);
  return copier.sum();
}

}  // namespace

void CopyOnCpu(std::span<const Box> boxes, Stores stores) {
  PlainCopier copier;
  for (const Box& box : boxes) CopyBox(copier, box, stores);
  _mm_sfence();  // Streaming stores are not ordered before the news that the copy is done.
}

// VBMI2 rules out the first CPUs with AVX-512, which lower their clock for it.
Vectors WidestVectors() {
  return __builtin_cpu_supports("avx512vbmi2") ? Vectors::kAvx512 : Vectors::kAvx2;
}

// Intel's cores give up a vector port to use the wider ones, which slows a copy of short runs.
Vectors FastestVectors() { return __builtin_cpu_is("intel") ? Vectors::kAvx2 : WidestVectors(); }

uint64_t CopyAndSumOnCpu(std::span<const Box> boxes, Stores stores, Packed packed,
                         Vectors vectors) {
  const uint64_t sum = vectors == Vectors::kAvx512
                           ? CopyAndSum<Avx512Checksum>(boxes, stores, packed)
                           : CopyAndSum<Avx2Checksum>(boxes, stores, packed);
  _mm_sfence();  // As above.
  return sum;
}

// A CPU without the instruction skips it.
__attribute__((target("cldemote"))) void HandBackFromCache(std::span<const std::byte> read) {
  constexpr size_t kCoresOwnCache = 2 << 20;
  for (size_t at = read.size() - std::min(read.size(), kCoresOwnCache); at < read.size();
       at += kLine) {
    _cldemote(const_cast<std::byte*>(&read[at]));
  }
}

}  // namespace kvhaul::kernels
