// Walks a box on the CPU, and hands it to a copier in batches.

#ifndef KVHAUL_KERNELS_BATCHES_CPU_H_
#define KVHAUL_KERNELS_BATCHES_CPU_H_

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "kernels/nest.h"
#include "kernels/runs_cpu.h"
#include "kernels/strips.h"
#include "kernels/strips_cpu.h"

namespace kvhaul::kernels {

inline bool CanMoveLines() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("prfchw");
}

// A copier takes batches of runs or of strips, and is told of what has been copied without it.
struct PlainCopier : PlainMover {
  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    CopyRuns<PlainMover>(*this, runs, lead, stores);
  }
  void Copy(std::span<const Strip> strips, Stores stores) {
    CopyStrips<PlainMover>(*this, strips, stores);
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

inline constexpr int kLongestElement = 4;

// A transposition has runs of one element, each a single load and store.
template <int kBytes>
void CopyElements(auto& copier, const Strip& strip) {
  for (int64_t i = 0; i < strip.count; ++i) CopyBytes(copier, RunAt(strip, i).Part(0, kBytes));
}

[[gnu::flatten]] void CopyByRuns(auto& copier, const Box& box, Stores stores) {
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

inline bool WritesWholeLines(const Box& box) {
  const Box merged = box.Coalesced();
  const Side& to = merged.dst;
  uintptr_t bits = merged.run_bytes | to.page_stride | to.row_stride;
  for (const int64_t stride : to.strides) bits |= stride;
  for (int64_t plane = 0; plane < box.planes; ++plane) bits |= to.Plane(plane);
  return bits % kLine == 0;
}

// A gather is left out, since its runs must claim the slot's lines. So are runs with partial lines
// whose middles are long enough to stream, and tables of slots, whose runs may have any length.
inline bool PaysToCopyByStrips(const Box& box, Stores stores) {
  if (stores != Stores::kStreaming || !CanMoveLines() || box.src.by_slot || box.dst.by_slot)
    return false;
  const Nest nest = NestOfPage(box);
  return nest.loops[0].count > 1 && box.Coalesced().run_bytes >= kHalfLine &&
         nest.run_bytes < (WritesWholeLines(box) ? 8 : 4) * kLine;
}

void CopyByStrips(auto& copier, const Box& box) {
  constexpr int64_t kMostRuns = 32;  // A strip is announced as a whole.
  const Stores stores = WritesWholeLines(box) ? Stores::kStreaming : Stores::kCached;
  std::array<Strip, 256> strips;
  size_t size = 0;
  ForEachStrip(box.Coalesced(), [&](const Strip& strip) {
    for (int64_t first = 0; first < strip.count; first += kMostRuns) {
      strips[size++] = strip.Part(first, std::min(kMostRuns, strip.count - first));
      if (size == strips.size())
        copier.Copy(std::span(strips.data(), std::exchange(size, 0)), stores);
    }
  });
  if (size > 0) copier.Copy(std::span(strips.data(), size), stores);
}

void CopyBox(auto& copier, const Box& box, Stores stores) {
  PaysToCopyByStrips(box, stores) ? CopyByStrips(copier, box) : CopyByRuns(copier, box, stores);
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_BATCHES_CPU_H_
