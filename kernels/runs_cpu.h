// The innermost loops of the CPU copy: contiguous runs.

#ifndef KVHAUL_KERNELS_RUNS_CPU_H_
#define KVHAUL_KERNELS_RUNS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <type_traits>

#include "kernels/copy_cpu.h"
#include "kernels/lines_cpu.h"
#include "kernels/strips.h"

namespace kvhaul::kernels {

// How far ahead of the copy the reads within a run are announced.
inline constexpr int64_t kLookAhead = 4096;
// The same over a series of short runs, and in a summed gather of runs at least this long.
inline constexpr int64_t kFarLookAhead = 8192;

struct Run {
  Run Part(int64_t first, int64_t count) const { return {src + first, dst + first, count}; }
  // Cuts off the front, and returns it.
  Run Take(int64_t count) {
    const Run front = Part(0, count);
    *this = Part(count, bytes - count);
    return front;
  }
  bool WritesWholeLines() const { return (reinterpret_cast<uintptr_t>(dst) | bytes) % kLine == 0; }

  const char* src;
  char* dst;
  int64_t bytes;
};

inline bool SourceJumps(std::span<const Run> runs) {
  return runs.size() > 1 && runs[1].src != runs[0].src + runs[0].bytes;
}

// NOLINTBEGIN(portability-simd-intrinsics)

[[gnu::target("avx2")]] inline __m256i LoadHalfLine(const char* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

[[gnu::target("avx2")]] inline void StreamHalfLine(char* to, __m256i half) {
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), half);
}

template <Stores kStores>
[[gnu::target("avx2")]] __m256i CopyHalfLine(const char* from, char* to) {
  const __m256i half = LoadHalfLine(from);
  kStores == Stores::kStreaming ? StreamHalfLine(to, half)
                                : _mm256_store_si256(reinterpret_cast<__m256i*>(to), half);
  return half;
}

// Copies whole lines of the destination, and shows their bytes to any `taps`. For each line it asks
// the cache for one from each of the places `ahead`.
template <Stores kStores>
[[gnu::target("avx2,prfchw")]] void CopyLines(Run run, auto ahead, auto&... taps) {
  for (int64_t at = 0; at < run.bytes; at += kLine) {
#pragma GCC unroll 3
    for (const char* place : ahead) __builtin_prefetch(place + at);
    const char* from = run.src + at;
    char* to = run.dst + at;
    [[maybe_unused]] const __m256i front = CopyHalfLine<kStores>(from, to);
    [[maybe_unused]] const __m256i back = CopyHalfLine<kStores>(from + kHalfLine, to + kHalfLine);
    (taps(front, back), ...);
  }
}

// NOLINTEND(portability-simd-intrinsics)

// Copies less than twice `kBytes`. A call of memcpy would push a checksum out of its registers.
template <int64_t kBytes = kLine / 2>
void CopyShort(Run run) {
  if (run.bytes >= kBytes) {
    std::memcpy(run.dst, run.src, kBytes);
    std::memcpy(run.dst + run.bytes - kBytes, run.src + run.bytes - kBytes, kBytes);
  } else if constexpr (kBytes > 1) {
    CopyShort<kBytes / 2>(run);
  }
}

// A mover copies whole lines, with AVX2 and PREFETCHW, and is told of all else that the loops do.
// The others replace what they need of this one.
struct PlainMover {
  static void StartingRun(Run /*run*/) {}
  static void StartingStrip(const Strip& /*strip*/) {}
  static void StartingHalfLine(const char* /*src*/, bool /*ends_run*/) {}
  [[gnu::target("avx2")]] static void StartingPair(__m256i /*first*/, __m256i /*second*/) {}
  static void Copied(Run /*run*/) {}  // By the loop itself, and not through `Lines`.

  template <Stores kStores>
  static void Lines(Run run, auto ahead) {
    CopyLines<kStores>(run, ahead);
  }
};

// Asks the cache for the start of a run, from byte `first` on.
inline void Announce(Run run, int64_t first = 0) {
  for (int64_t at = first; at < std::min(run.bytes, kLookAhead); at += kLine)
    __builtin_prefetch(run.src + at);
}

// Partial lines at the ends of a short run would make streaming slow.
inline bool CanStream(Run run) { return run.bytes >= 4 * kLine || run.WritesWholeLines(); }

// Asks for the lines of a destination that cannot be streamed, and so must be read first.
[[gnu::target("prfchw")]] inline void ClaimUnstreamed(Run run) {
  if (run.WritesWholeLines()) return;
  const int64_t front = CanStream(run) ? 1 : run.bytes;
  for (int64_t at = 0; at < front; at += kLine) __builtin_prefetch(run.dst + at, /*rw=*/1);
  __builtin_prefetch(run.dst + run.bytes - 1, /*rw=*/1);
}

// Copies whole lines, and announces each three times, as the gather of short runs does. Towards the
// end the three places pass in turn into the `coming` run, which is the next if all are this long.
void GatherLongRun(auto& mover, Run run, Run coming) {
  constexpr int64_t kFar = kFarLookAhead;
  const auto ahead = [&](int64_t bytes) {
    return bytes < run.bytes ? run.src + bytes : coming.src + (bytes - run.bytes);
  };
  for (const int64_t left : {kFar, kFar / 2, kFar / 4, int64_t{0}}) {
    const std::array places = {ahead(kFar / 4), ahead(kFar / 2), ahead(kFar)};
    mover.template Lines<Stores::kCached>(run.Take(run.bytes - left), places);
  }
}

// Copies one run, and announces the `coming` one. It announces any `nearer` ones again.
template <Stores kStores, typename Mover>
void CopyRun(Mover& mover, Run run, Run coming, auto... nearer) {
  const auto copy_short = [&](Run part) {
    CopyShort(part);
    mover.Copied(part);
  };
  const int64_t head = std::min<int64_t>(run.bytes, -reinterpret_cast<uintptr_t>(run.dst) % kLine);
  if (head != 0) copy_short(run.Take(head));
  constexpr bool kSums = !std::is_same_v<Mover, PlainMover>;
  if (kSums && kStores == Stores::kCached && run.bytes >= kFarLookAhead) [[unlikely]] {
    GatherLongRun(mover, run.Take(run.bytes & -kLine), coming);
    return copy_short(run);
  }
  if (run.bytes >= kLookAhead + kLine) [[unlikely]] {  // A short run needs the registers more.
    const Run early = run.Take((run.bytes - kLookAhead) & -kLine);
    if constexpr (kStores == Stores::kStreaming && !kSums) {
      CopyLines<kStores>(early, std::array<const char*, 0>());  // The hardware does better alone.
    } else {
      mover.template Lines<kStores>(early, std::array{early.src + kLookAhead});
    }
  }
  const int64_t late = run.bytes & -kLine;
  if (late != 0)
    mover.template Lines<kStores>(run.Take(late), std::array{nearer.src..., coming.src});
  if (run.bytes != 0) copy_short(run);
  Announce(coming, late);
}

// The hardware cannot foresee the jump to a shuffled page. So each run is announced while the one
// `lead` places before it is copied. Nothing is called, so this copy of the mover can stay in
// registers.
template <typename Mover>
[[gnu::target("avx2,prfchw"), gnu::flatten]] void CopyRuns(Mover& result, std::span<const Run> runs,
                                                           size_t lead, Stores stores) {
  Mover mover = result;
  const bool source_jumps = SourceJumps(runs);
  for (size_t i = 0; i < std::min(lead, runs.size()); ++i) Announce(runs[i]);
  for (size_t i = 0; i < runs.size(); ++i) {
    const auto after = [&](size_t places) { return runs[std::min(i + places, runs.size() - 1)]; };
    mover.StartingRun(runs[i]);
    // The core stalls at each new page, so it meets three at once.
    if (source_jumps && i % 3 == 0) {
      for (size_t beyond = 1; beyond <= 3; ++beyond) __builtin_prefetch(after(lead + beyond).src);
    }
    if (stores == Stores::kCached) {
      // A busy core may drop a request, so runs are announced again at a half and a quarter of the
      // lead. The miss would hold up a summed gather most.
      CopyRun<Stores::kCached>(mover, runs[i], after(lead), after((lead + 3) / 4),
                               after((lead + 1) / 2));
      continue;
    }
    // Partial lines must be read first, so the destination's pages are met three at once too.
    if (i % 3 == 0 && !runs[i].WritesWholeLines()) {
#pragma GCC unroll 3
      for (size_t beyond = 1; beyond <= 3; ++beyond)
        __builtin_prefetch(after(lead + beyond).dst, /*rw=*/1);
    }
    ClaimUnstreamed(after(lead));
    CanStream(runs[i]) ? CopyRun<Stores::kStreaming>(mover, runs[i], after(lead))
                       : CopyRun<Stores::kCached>(mover, runs[i], after(lead));
  }
  result = mover;
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_RUNS_CPU_H_
