#include "kernels/copy_cpu.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/runs_cpu.h"
#include "kernels/strips.h"
#include "kernels/sums_cpu.h"

namespace kvhaul::kernels {
namespace {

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
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("prfchw")) {
      copier_.Copy(runs, Lead(), stores_);
    } else {
      for (const Run run : runs) CopyBytes(copier_, run);
    }
    size_ = 0;
    bytes_ = 0;
  }

 private:
  static constexpr size_t kLongestLead = 16;  // About as many misses as a core can wait for.

  // How many runs of the mean length fill the look-ahead.
  size_t Lead() const { return std::min(kLookAhead * size_ / (bytes_ + 1) + 1, kLongestLead); }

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

[[gnu::flatten]] void CopyBoxes(auto& copier, std::span<const Box> boxes, Stores stores) {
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
  for (const Box& box : boxes) {
    ForEachStrip(box, copy_strip);
    batch.Flush();  // A gap before the next box would keep the sum from trailing.
  }
  _mm_sfence();  // Streaming stores are not ordered before the news that the copy is done.
}

}  // namespace

void CopyOnCpu(std::span<const Box> boxes, Stores stores) {
  PlainCopier copier;
  CopyBoxes(copier, boxes, stores);
}

uint64_t CopyAndSumOnCpu(std::span<const Box> boxes, Stores stores, Packed packed) {
  SummingCopier copier({packed});
  CopyBoxes(copier, boxes, stores);
  return copier.sum();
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
