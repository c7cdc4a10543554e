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
      copier_.Copy(runs, Lead(), stores_);
    } else {
      for (const Run run : runs) CopyBytes(copier_, run);
    }
    size_ = 0;
    bytes_ = 0;
  }

 private:
  static constexpr size_t kLongestLead = 32;  // A core cannot wait for many more misses.

  // How many runs of the mean length fill the far look-ahead.
  size_t Lead() const { return std::min(kFarLookAhead * size_ / (bytes_ + 1) + 1, kLongestLead); }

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
      case 4:
        return CopyElements<4>(copier, strip);
      default:
        for (int64_t i = 0; i < strip.count; ++i) batch.Add(RunAt(strip, i));
    }
  };
  ForEachStrip(box, copy_strip);
  batch.Flush();
}

// Elements and other very short runs cost more to sum one by one than to read again, all together.
// That needs rows without gaps in the slot. A table of slots is taken to be shuffled. A gather
// gives it up at a shorter length, since its summing movers also claim the slot's lines.
bool PaysToReread(const Box& box, bool from_slot) {
  const Side& slot = from_slot ? box.src : box.dst;
  const Side& pool = from_slot ? box.dst : box.src;
  const Side dense = box.Dense(slot.base);
  if (slot.table != nullptr || slot.strides != dense.strides || slot.row_stride != dense.row_stride)
    return false;
  const int64_t rows = pool.by_slot ? 1 : pool.page_rows;
  return MakeNest(box, rows, PlanesLieWithinPages(box)).run_bytes < (from_slot ? 2 : 1) * kLine;
}

void CopyAndReread(auto& copier, const Box& box, const Side& slot, Stores stores) {
  PlainCopier plain;
  CopyBox(plain, box, stores);
  for (int64_t plane = 0; plane < box.planes; ++plane) {
    const auto* start = reinterpret_cast<const char*>(slot.Plane(plane) + slot.RowOffset(0));
    copier.Reread(start, start + box.rows * box.row_bytes());
  }
}

template <typename LineSum>
uint64_t CopyAndSum(std::span<const Box> boxes, Stores stores, Packed packed) {
  SummingCopier<LineSum> copier({packed});
  for (const Box& box : boxes) {
    if (CanMoveLines() && PaysToReread(box, packed.is_source)) {
      CopyAndReread(copier, box, packed.is_source ? box.src : box.dst, stores);
    } else {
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
