// The innermost loops of the CPU copy for short runs that are evenly spaced, as the tokens of one
// head are. Listing such runs one by one would take as long as copying them.

#ifndef KVHAUL_KERNELS_STRIPS_CPU_H_
#define KVHAUL_KERNELS_STRIPS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <span>

#include "kernels/runs_cpu.h"
#include "kernels/strips.h"

namespace kvhaul::kernels {

inline constexpr int64_t kHalfLine = kLine / 2;

inline Run RunAt(const Strip& strip, int64_t i) {
  return {reinterpret_cast<const char*>(strip.src + i * strip.src_stride),
          reinterpret_cast<char*>(strip.dst + i * strip.dst_stride), strip.bytes};
}

// NOLINTBEGIN(portability-simd-intrinsics)

[[gnu::target("avx2,prfchw")]] inline void CopyUnalignedHalfLine(Run run, Run coming, int64_t at) {
  __builtin_prefetch(coming.src + at);
  __builtin_prefetch(coming.dst + at, /*rw=*/1);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(run.dst + at),
                      _mm256_loadu_si256(reinterpret_cast<const __m256i*>(run.src + at)));
}

// NOLINTEND(portability-simd-intrinsics)

// Runs have at least half a line, and whole lines of the destination if they are to stream. Each
// announces the run in the same place of a later strip.
template <Stores kStores, typename Mover>
[[gnu::target("avx2,prfchw"), gnu::flatten]] void CopyStrips(Mover& result,
                                                             std::span<const Strip> strips) {
  Mover mover = result;
  const Strip& typical = strips[strips.size() / 2];
  const size_t lead = (kLookAhead - 1) / (typical.bytes * typical.count) + 1;
  for (size_t i = 0; i < strips.size(); ++i) {
    const Strip strip = strips[i];
    const Strip& later = strips[std::min(i + lead, strips.size() - 1)];
    const auto src_ahead = static_cast<int64_t>(later.src - strip.src);
    const auto dst_ahead = static_cast<int64_t>(later.dst - strip.dst);
    for (int64_t j = 0; j < strip.count; ++j) {
      const Run run = RunAt(strip, j);
      const Run coming = {run.src + src_ahead, run.dst + dst_ahead, run.bytes};
      mover.Starting(run);
      if constexpr (kStores == Stores::kStreaming) {
        mover.template Lines<kStores>(run, std::array{coming.src});
      } else {
        const int64_t last = run.bytes - kHalfLine;
        for (int64_t at = 0; at < last; at += kHalfLine) CopyUnalignedHalfLine(run, coming, at);
        CopyUnalignedHalfLine(run, coming, last);
        mover.Copied(run);
      }
    }
  }
  result = mover;
}

template <typename Mover>
void CopyStrips(Mover& mover, std::span<const Strip> strips, Stores stores) {
  stores == Stores::kStreaming ? CopyStrips<Stores::kStreaming>(mover, strips)
                               : CopyStrips<Stores::kCached>(mover, strips);
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_STRIPS_CPU_H_
