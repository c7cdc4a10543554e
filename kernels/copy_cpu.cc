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

// Whole lines bypass the cache. Partial ones would be slow that way.
void StreamRun(Run run) {
  const int64_t head = std::min<int64_t>(run.bytes, -reinterpret_cast<uintptr_t>(run.dst) % kLine);
  if (head != 0) std::memcpy(run.dst, run.src, head);
  int64_t at = head;
  for (; at + kLine <= run.bytes; at += kLine) {
    const auto* from = reinterpret_cast<const __m128i*>(run.src + at);
    auto* to = reinterpret_cast<__m128i*>(run.dst + at);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
  }
  if (at != run.bytes) std::memcpy(run.dst + at, run.src + at, run.bytes - at);
}

// The hardware cannot foresee the jump to a shuffled page. So each run is announced to the cache
// and copied only a few runs later.
class RunQueue {
 public:
  explicit RunQueue(Stores stores) : stores_(stores) {}

  void Push(Run run) {
    for (int64_t at = 0; at < std::min(run.bytes, kPrefetchBytes); at += kLine) {
      __builtin_prefetch(run.src + at);
    }
    Run& oldest = runs_[next_++ % runs_.size()];
    if (oldest.bytes != 0) Copy(oldest);
    oldest = run;
  }

  void Flush() {
    for (size_t i = 0; i < runs_.size(); ++i) Push({});
    _mm_sfence();  // Streaming stores are not ordered before the news that the copy is done.
  }

 private:
  static constexpr int64_t kPrefetchBytes = 512;
  static constexpr int64_t kShortestStreamed = 4 * kLine;

  void Copy(Run run) const {
    if (stores_ == Stores::kStreaming && run.bytes >= kShortestStreamed) {
      StreamRun(run);
    } else {
      std::memcpy(run.dst, run.src, run.bytes);
    }
  }

  Stores stores_;
  std::array<Run, 8> runs_;
  size_t next_ = 0;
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
