#include "kernels/copy_cpu.h"

#include <algorithm>
#include <array>

#include "kernels/runs_cpu.h"
#include "kernels/strips.h"

namespace kvhaul::kernels {
namespace {

// The hardware cannot foresee the jump to a shuffled page. So each run is announced to the cache
// while an earlier one is copied.
template <typename Mover>
class RunQueue {
 public:
  RunQueue(Mover& mover, Stores stores) : mover_(mover), stores_(stores) {}

  void Push(Run run) {
    const Run coming = {run.src, nullptr, std::min(run.bytes, kLookAhead)};
    int64_t announced = 0;
    while (tail_ - head_ == runs_.size() || waiting_bytes_ >= kLookAhead) {
      announced += CopyOldest({coming.src + announced, nullptr, coming.bytes - announced});
    }
    for (; announced < coming.bytes; announced += kLine) __builtin_prefetch(coming.src + announced);
    runs_[tail_++ % runs_.size()] = run;
    waiting_bytes_ += run.bytes;
  }

  void Flush() {
    while (head_ != tail_) CopyOldest({});
    _mm_sfence();  // Streaming stores are not ordered before the news that the copy is done.
  }

 private:
  // With fewer whole lines than this, the partial ones at its ends would make streaming slow.
  static constexpr int64_t kShortestStreamed = 4 * kLine;

  int64_t CopyOldest(Run coming) {
    const Run run = runs_[head_++ % runs_.size()];
    waiting_bytes_ -= run.bytes;
    if (stores_ == Stores::kStreaming && run.bytes >= kShortestStreamed)
      return CopyRun<Stores::kStreaming>(mover_, run, coming);
    return CopyRun<Stores::kCached>(mover_, run, coming);
  }

  Mover& mover_;
  Stores stores_;
  std::array<Run, 16> runs_;
  size_t head_ = 0;
  size_t tail_ = 0;
  int64_t waiting_bytes_ = 0;
};

Run RunAt(const Strip& strip, int64_t i) {
  return {reinterpret_cast<const char*>(strip.src + i * strip.src_stride),
          reinterpret_cast<char*>(strip.dst + i * strip.dst_stride), strip.bytes};
}

// A transposition has runs of one element, each a single load and store.
template <int kBytes>
void CopyElements(auto& mover, const Strip& strip) {
  for (int64_t i = 0; i < strip.count; ++i) mover.Bytes(RunAt(strip, i).Part(0, kBytes));
}

void CopyBoxes(auto& mover, std::span<const Box> boxes, Stores stores) {
  RunQueue queue(mover, stores);
  const auto copy_strip = [&](const Strip& strip) {
    switch (strip.bytes) {
      case 1:
        return CopyElements<1>(mover, strip);
      case 2:
        return CopyElements<2>(mover, strip);
      case 4:
        return CopyElements<4>(mover, strip);
      default:
        for (int64_t i = 0; i < strip.count; ++i) queue.Push(RunAt(strip, i));
    }
  };
  for (const Box& box : boxes) ForEachStrip(box, copy_strip);
  queue.Flush();
}

}  // namespace

void CopyOnCpu(std::span<const Box> boxes, Stores stores) {
  PlainMover mover;
  CopyBoxes(mover, boxes, stores);
}

uint64_t CopyAndSumOnCpu(std::span<const Box> boxes, Stores stores, Packed packed) {
  SummingMover mover(packed);
  CopyBoxes(mover, boxes, stores);
  return mover.sum();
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
