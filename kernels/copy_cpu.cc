#include "kernels/copy_cpu.h"

#include <algorithm>

#include "kernels/batches_cpu.h"
#include "kernels/line_sums_cpu.h"
#include "kernels/method_cpu.h"
#include "kernels/runs_cpu.h"
#include "kernels/slot_cpu.h"
#include "kernels/strips.h"
#include "kernels/sums_cpu.h"

namespace kvhaul::kernels {
namespace {

void ForEachCoalesced(std::span<const Box> boxes, auto visit) {
  for (const Box& box : boxes) {
    if (box.bytes() != 0) visit(box.Coalesced());
  }
}

void CopyAndSumBox(auto& copier, const Box& box, Stores stores, Method method) {
  constexpr int64_t kPartBytes = 256 << 10;
  PlainCopier plain;
  copier.set_summing(method.summing);
  switch (method.summing) {
    case Summing::kAnywhere:
    case Summing::kInOrder:
    case Summing::kByLines:
    case Summing::kByHalves:
    case Summing::kBehind:
      return CopyBox(copier, box, stores, method.loops);
    case Summing::kAlongside:
      return copier.SumAlongside(box,
                                 [&](auto& paced) { CopyBox(paced, box, stores, method.loops); });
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
  SummingCopier<LineSum> copier(Slot{packed});
  ForEachCoalesced(boxes, [&](const Box& box) {
    CopyAndSumBox(copier, box, stores, ChooseMethod(box, stores, packed));
  });
  return copier.sum();
}

}  // namespace

void CopyOnCpu(std::span<const Box> boxes, Stores stores) {
  PlainCopier copier;
  ForEachCoalesced(boxes,
                   [&](const Box& box) { CopyBox(copier, box, stores, ChooseLoops(box, stores)); });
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
