#include "kernels/copy_cpu.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/strips.h"

namespace kvhaul::kernels {
namespace {

constexpr int64_t kLine = 64;

struct Run {
  const char* src = nullptr;
  char* dst = nullptr;
  int64_t bytes = 0;
};

// How far ahead of the copy its reads are announced. The hardware takes over within a longer run.
constexpr int64_t kLookAhead = 4096;

// Copies a run line by line, and for each line asks the cache for one of `coming`. Returns how much
// of that it asked for.
template <Stores kStores>
int64_t CopyRun(Run run, Run coming) {
  const int64_t head = std::min<int64_t>(run.bytes, -reinterpret_cast<uintptr_t>(run.dst) % kLine);
  if (head != 0) std::memcpy(run.dst, run.src, head);
  int64_t at = head;
  for (; at + kLine <= run.bytes; at += kLine) {
    if (at - head < coming.bytes) __builtin_prefetch(coming.src + at - head);
    const auto* from = reinterpret_cast<const __m128i*>(run.src + at);
    auto* to = reinterpret_cast<__m128i*>(run.dst + at);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const __m128i value = _mm_loadu_si128(from + i);
      kStores == Stores::kStreaming ? _mm_stream_si128(to + i, value)
                                    : _mm_store_si128(to + i, value);
    }
  }
  if (at != run.bytes) std::memcpy(run.dst + at, run.src + at, run.bytes - at);
  return at - head;
}

// The hardware cannot foresee the jump to a shuffled page. So each run is announced to the cache
// while an earlier one is copied.
class RunQueue {
 public:
  explicit RunQueue(Stores stores) : stores_(stores) {}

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
      return CopyRun<Stores::kStreaming>(run, coming);
    return CopyRun<Stores::kCached>(run, coming);
  }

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
void CopyElements(const Strip& strip) {
  for (int64_t i = 0; i < strip.count; ++i) {
    const Run run = RunAt(strip, i);
    std::memcpy(run.dst, run.src, kBytes);
  }
}

void CopyStrip(const Strip& strip, RunQueue& queue) {
  switch (strip.bytes) {
    case 1:
      CopyElements<1>(strip);
      break;
    case 2:
      CopyElements<2>(strip);
      break;
    case 4:
      CopyElements<4>(strip);
      break;
    default:
      for (int64_t i = 0; i < strip.count; ++i) queue.Push(RunAt(strip, i));
  }
}

}  // namespace

void CopyOnCpu(std::span<const Box> boxes, Stores stores) {
  RunQueue queue(stores);
  for (const Box& box : boxes) {
    ForEachStrip(box, [&](const Strip& strip) { CopyStrip(strip, queue); });
  }
  queue.Flush();
}

}  // namespace kvhaul::kernels
