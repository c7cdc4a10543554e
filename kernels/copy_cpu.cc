#include "kernels/copy_cpu.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/line_sums_cpu.h"
#include "kernels/nest.h"
#include "kernels/runs_cpu.h"
#include "kernels/strips.h"
#include "kernels/sums_cpu.h"

namespace kvhaul::kernels {
namespace {

bool CanMoveLines() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("prfchw"); }

// A copier takes batches of runs, and is told of what has been copied without it.
struct PlainCopier : PlainMover {
  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    CopyRuns<PlainMover>(*this, runs, lead, stores);
  }
};

void CopyBytes(auto& copier, Run run) {
  std::memcpy(run.dst, run.src, run.bytes);
  copier.Copied(run);
}

// Finding runs and copying them are faster apart than interleaved.
template <typename Copier>
class RunBatch {
 public:
  RunBatch(Copier& copier, Stores stores) : copier_(copier), stores_(stores) {}

  void Add(Run run) {
    runs_[size_++] = run;
    bytes_ += run.bytes;
    if (size_ == runs_.size()) Flush();
  }

  void Flush() {
    if (size_ == 0) return;
    const std::span runs(runs_.data(), size_);
    if (CanMoveLines()) {
      copier_.Copy(runs, Lead(runs), stores_);
    } else {
      for (const Run run : runs) CopyBytes(copier_, run);
    }
    size_ = 0;
    bytes_ = 0;
  }

 private:
  static constexpr size_t kLongestLead = 32;  // A core cannot wait for many more misses.

  // How many runs of the mean length fill the far look-ahead. From pool to pool it is half as many,
  // since more only get in the way of the streaming stores.
  size_t Lead(std::span<const Run> runs) const {
    const size_t lead = std::min(kFarLookAhead * runs.size() / (bytes_ + 1) + 1, kLongestLead);
    return stores_ == Stores::kStreaming && SourceJumps(runs) ? (lead + 1) / 2 : lead;
  }

  Copier& copier_;
  Stores stores_;
  std::array<Run, 256> runs_;
  size_t size_ = 0;
  size_t bytes_ = 0;
};

Run RunAt(const Strip& strip, int64_t i) {
  return {reinterpret_cast<const char*>(strip.src + i * strip.src_stride),
          reinterpret_cast<char*>(strip.dst + i * strip.dst_stride), strip.bytes};
}

constexpr int kLongestElement = 4;

// A transposition has runs of one element, each a single load and store.
template <int kBytes>
void CopyElements(auto& copier, const Strip& strip) {
  for (int64_t i = 0; i < strip.count; ++i) CopyBytes(copier, RunAt(strip, i).Part(0, kBytes));
}

[[gnu::flatten]] void CopyBox(auto& copier, const Box& box, Stores stores) {
  RunBatch batch(copier, stores);
  const auto copy_strip = [&](const Strip& strip) {
    switch (strip.bytes) {
      case 1:
        return CopyElements<1>(copier, strip);
      case 2:
        return CopyElements<2>(copier, strip);
      case kLongestElement:
        return CopyElements<kLongestElement>(copier, strip);
      default:
        for (int64_t i = 0; i < strip.count; ++i) batch.Add(RunAt(strip, i));
    }
  };
  ForEachStrip(box, copy_strip);
  batch.Flush();
}

bool IsDense(const Box& box, const Side& side) {
  const Side dense = box.Dense(side.base);
  return side.planes == nullptr && side.table == nullptr && side.strides == dense.strides &&
         side.row_stride == dense.row_stride && side.plane_stride == dense.plane_stride;
}

// Whether all the runs are batched, and follow one another in the slot.
bool IsWalkedInOrder(const Box& box, const Slot& slot) {
  if (!IsDense(box, slot.Of(box)) || box.Coalesced().run_bytes <= kLongestElement) return false;
  if (PlanesLieWithinPages(box) && box.planes > 1) return false;
  return std::ranges::is_sorted(MakeNest(box, box.rows, /*with_planes=*/false).loops, {},
                                slot.is_source ? &Loop::src_stride : &Loop::dst_stride);
}

// Out of order, elements and other very short runs cost more to sum one by one than to read from
// the slot, all together. A table of slots is taken to be shuffled. A gather gives it up at a
// shorter length, since its summing movers also claim the slot's lines.
bool PaysToReadApart(const Box& box, const Slot& slot) {
  if (!IsDense(box, slot.Of(box))) return false;
  const Side& pool = slot.is_source ? box.dst : box.src;
  const int64_t rows = pool.by_slot ? 1 : pool.page_rows;
  return MakeNest(box, rows, PlanesLieWithinPages(box)).run_bytes <
         (slot.is_source ? 2 : 1) * kLine;
}

// A scatter reads first, in parts that fit the core's own cache, so the copy finds them there.
void CopyAndReadApart(auto& copier, const Box& box, const Slot& slot, Stores stores) {
  constexpr int64_t kPartBytes = 256 << 10;
  PlainCopier plain;
  if (slot.is_source) {
    ForEachPart(box, kPartBytes, [&](const Box& part) {
      copier.ReadApart(part);
      CopyBox(plain, part, stores);
    });
  } else {
    CopyBox(plain, box, stores);
    copier.ReadApart(box);
  }
}

template <typename LineSum>
uint64_t CopyAndSum(std::span<const Box> boxes, Stores stores, Packed packed) {
  const Slot slot = {packed};
  SummingCopier<LineSum> copier(slot);
  for (const Box& box : boxes) {
    const bool in_order = IsWalkedInOrder(box, slot);
    if (!in_order && CanMoveLines() && PaysToReadApart(box, slot)) {
      CopyAndReadApart(copier, box, slot, stores);
    } else {
      copier.set_in_order(in_order);
      CopyBox(copier, box, stores);
    }
  }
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
