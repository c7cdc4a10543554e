// Walks a box on the CPU, and hands it to a copier in batches.

#ifndef KVHAUL_KERNELS_BATCHES_CPU_H_
#define KVHAUL_KERNELS_BATCHES_CPU_H_

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "kernels/method_cpu.h"
#include "kernels/runs_cpu.h"
#include "kernels/strips.h"
#include "kernels/strips_cpu.h"

namespace kvhaul::kernels {

// A copier takes batches of runs or of strips, and is told of what has been copied without it.
struct PlainCopier : PlainMover {
  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    CopyRuns<PlainMover>(*this, runs, lead, stores);
  }
  void Copy(std::span<const Strip> strips, Loops loops) {
    CopyStrips<PlainMover>(*this, strips, loops);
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

// A strip is announced and summed as a whole, so a long one is cut. The parts are about equal,
// since each announces only as many runs as it has. FollowingMover needs those of a gather,
// whose stores are cached, to be without gaps.
inline int64_t RunsInPart(const Strip& strip, Stores stores) {
  if (stores == Stores::kCached && strip.dst_stride != strip.bytes) return 1;
  int64_t runs = strip.count;
  while (runs > 8 && runs * strip.bytes > 16 * kLine) runs = (runs + 1) / 2;
  return runs;
}

void CopyByStrips(auto& copier, const Box& box, Stores stores, Loops loops) {
  std::array<Strip, 256> strips;
  size_t size = 0;
  ForEachStrip(box, [&](const Strip& strip) {
    const int64_t runs = RunsInPart(strip, stores);
    for (int64_t first = 0; first < strip.count; first += runs) {
      strips[size++] = strip.Part(first, std::min(runs, strip.count - first));
      if (size == strips.size())
        copier.Copy(std::span(strips.data(), std::exchange(size, 0)), loops);
    }
  });
  if (size > 0) copier.Copy(std::span(strips.data(), size), loops);
}

void CopyBox(auto& copier, const Box& box, Stores stores, Loops loops) {
  loops == Loops::kRuns ? CopyByRuns(copier, box, stores)
                        : CopyByStrips(copier, box, stores, loops);
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_BATCHES_CPU_H_
