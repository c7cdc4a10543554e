// The innermost loops of the CPU copy for short runs that are evenly spaced, as the tokens of one
// head are. Listing such runs one by one would take as long as copying them.

#ifndef KVHAUL_KERNELS_STRIPS_CPU_H_
#define KVHAUL_KERNELS_STRIPS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <span>

#include "kernels/method_cpu.h"
#include "kernels/runs_cpu.h"
#include "kernels/strips.h"

namespace kvhaul::kernels {

inline Run RunAt(const Strip& strip, int64_t i) {
  return {reinterpret_cast<const char*>(strip.src + i * strip.src_stride),
          reinterpret_cast<char*>(strip.dst + i * strip.dst_stride), strip.bytes};
}

// How many strips fill the look-ahead.
inline size_t Lead(std::span<const Strip> strips) {
  const Strip& typical = strips[strips.size() / 2];
  return (kLookAhead - 1) / (typical.bytes * typical.count) + 1;
}

// Asks the first cache for both ends of each run.
inline void AnnounceEnds(const Strip& strip) {
  for (int64_t i = 0; i < strip.count; ++i) {
    __builtin_prefetch(RunAt(strip, i).src);
    __builtin_prefetch(RunAt(strip, i).src + strip.bytes - 1);
  }
}

// NOLINTBEGIN(portability-simd-intrinsics)

template <Loops kLoops>
[[gnu::target("avx2,prfchw")]] void CopyHalfLineAt(Run run, Run coming, int64_t at) {
  constexpr int kLocality = kLoops == Loops::kCachedFromAfar ? 2 : 3;  // The second cache or first.
  __builtin_prefetch(coming.src + at, /*rw=*/0, kLocality);
  const __m256i half = LoadHalfLine(run.src + at);
  char* to = run.dst + at;
  if constexpr (kLoops == Loops::kStreamed) {
    StreamHalfLine(to, half);
  } else {
    __builtin_prefetch(coming.dst + at, /*rw=*/1);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), half);
  }
}

// Runs of half a line stream two at a time, which shares the work on their sum. Returns the rest.
[[gnu::target("avx2")]] Strip StreamPairs(auto& mover, const Strip& strip, const Strip& later) {
  const auto src_ahead = static_cast<int64_t>(later.src - strip.src);
  const int64_t paired = strip.count & -2;
  for (int64_t i = 0; i < paired; i += 2) {
    const Run first = RunAt(strip, i);
    const Run second = RunAt(strip, i + 1);
    __builtin_prefetch(first.src + src_ahead);
    __builtin_prefetch(second.src + src_ahead);
    const __m256i front = LoadHalfLine(first.src);
    const __m256i back = LoadHalfLine(second.src);
    mover.StartingPair(front, back);  // After the stores, the sum would take much longer.
    StreamHalfLine(first.dst, front);
    StreamHalfLine(second.dst, back);
    mover.Copied(first);
    mover.Copied(second);
  }
  return strip.Part(paired, strip.count - paired);
}

// NOLINTEND(portability-simd-intrinsics)

// Each run announces the one in the same place of the `later` strip.
template <Loops kLoops>
[[gnu::target("avx2,prfchw")]] void CopyStrip(auto& mover, const Strip& strip, const Strip& later) {
  const auto src_ahead = static_cast<int64_t>(later.src - strip.src);
  const auto dst_ahead = static_cast<int64_t>(later.dst - strip.dst);
  const int64_t last = strip.bytes - kHalfLine;
  for (int64_t i = 0; i < strip.count; ++i) {
    const Run run = RunAt(strip, i);
    const Run coming = {run.src + src_ahead, run.dst + dst_ahead, run.bytes};
    for (int64_t at = 0; at < last; at += kHalfLine) {
      mover.StartingHalfLine(run.src + at, /*ends_run=*/false);
      CopyHalfLineAt<kLoops>(run, coming, at);
    }
    mover.StartingHalfLine(run.src + last, /*ends_run=*/true);
    CopyHalfLineAt<kLoops>(run, coming, last);
    mover.Copied(run);
  }
}

template <Loops kLoops, typename Mover>
[[gnu::target("avx2,prfchw"), gnu::flatten]] void CopyStrips(Mover& result,
                                                             std::span<const Strip> strips) {
  Mover mover = result;
  const size_t lead = Lead(strips);
  for (size_t i = 0; i < strips.size(); ++i) {
    const auto after = [&](size_t places) {
      return strips[std::min(i + places, strips.size() - 1)];
    };
    Strip strip = strips[i];
    if constexpr (kLoops == Loops::kCachedFromAfar) AnnounceEnds(after((lead + 3) / 4));
    mover.StartingStrip(strip);
    if constexpr (kLoops == Loops::kStreamed) {
      if (strip.bytes == kHalfLine) strip = StreamPairs(mover, strip, after(lead));
    }
    CopyStrip<kLoops>(mover, strip, after(lead));
  }
  result = mover;
}

void CopyCachedStrips(auto& mover, std::span<const Strip> strips, Loops loops) {
  loops == Loops::kCachedFromAfar ? CopyStrips<Loops::kCachedFromAfar>(mover, strips)
                                  : CopyStrips<Loops::kCached>(mover, strips);
}

template <typename Mover>
void CopyStrips(Mover& mover, std::span<const Strip> strips, Loops loops) {
  loops == Loops::kStreamed ? CopyStrips<Loops::kStreamed>(mover, strips)
                            : CopyCachedStrips(mover, strips, loops);
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_STRIPS_CPU_H_
