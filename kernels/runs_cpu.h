// The innermost loops of the CPU copy: contiguous runs, with or without their checksum.

#ifndef KVHAUL_KERNELS_RUNS_CPU_H_
#define KVHAUL_KERNELS_RUNS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>

#include "kernels/checksum.h"
#include "kernels/copy_cpu.h"

namespace kvhaul::kernels {

inline constexpr int64_t kLine = 64;
// How far ahead of the copy its reads are announced.
inline constexpr int64_t kLookAhead = 4096;

struct Run {
  Run Part(int64_t first, int64_t count) const { return {src + first, dst + first, count}; }

  const char* src;
  char* dst;
  int64_t bytes;
};

// NOLINTBEGIN(portability-simd-intrinsics)

// The checksum of whole words, a line at a time. Each 64-bit lane does what AddWord does.
class WideChecksum {
 public:
  [[gnu::target("avx2")]] void Seek(uint32_t word) {
    const __m256i in_line = _mm256_mullo_epi32(_mm256_setr_epi32(1, 5, 2, 6, 3, 7, 4, 8),
                                               _mm256_set1_epi32(Checksum::kStep));
    spread_ = _mm256_add_epi32(_mm256_set1_epi32(word * Checksum::kStep), in_line);
  }

  [[gnu::target("avx2")]] void operator()(__m256i front, __m256i back) {
    const __m256i weights = _mm256_xor_si256(spread_, _mm256_srli_epi32(spread_, Checksum::kFold));
    Add(front, weights);
    Add(back, _mm256_srli_epi64(weights, 32));
    spread_ = _mm256_add_epi32(spread_, _mm256_set1_epi32(8 * Checksum::kStep));
  }

  uint64_t value() const {
    uint64_t total = 0;
    for (int lane = 0; lane < 4; ++lane) total += Checksum(low_[lane], high_[lane]).value();
    return total;
  }

 private:
  [[gnu::target("avx2")]] void Add(__m256i words, __m256i weights) {
    low_ = _mm256_add_epi64(low_, _mm256_mul_epu32(words, weights));
    high_ = _mm256_add_epi64(high_, _mm256_mul_epu32(_mm256_srli_epi64(words, 32), weights));
  }

  __m256i spread_ = {};  // Lane i has that of word i in its low half, and of word i + 4 above it.
  __m256i low_ = {};
  __m256i high_ = {};
};

// A slot's lines are still in the cache of the core that last read them. This takes each over
// shortly before it is written.
struct LineClaimer {
  static constexpr int64_t kLead = 8 * kLine;

  [[gnu::target("avx2,prfchw")]] void operator()(__m256i /*front*/, __m256i /*back*/) {
    __builtin_prefetch(line + kLead, /*rw=*/1);
    line += kLine;
  }

  const char* line;
};

template <Stores kStores>
[[gnu::target("avx2")]] __m256i CopyHalfLine(const __m256i* from, __m256i* to) {
  const __m256i value = _mm256_loadu_si256(from);
  kStores == Stores::kStreaming ? _mm256_stream_si256(to, value) : _mm256_store_si256(to, value);
  return value;
}

// Copies whole lines of the destination, and shows their bytes to any `taps`. For each line it asks
// the cache for one of `coming`.
template <Stores kStores>
[[gnu::target("avx2,prfchw")]] void CopyLines(Run run, Run coming, auto&... taps) {
  for (int64_t at = 0; at < run.bytes; at += kLine) {
    if (at < coming.bytes) __builtin_prefetch(coming.src + at);
    const auto* from = reinterpret_cast<const __m256i*>(run.src + at);
    auto* to = reinterpret_cast<__m256i*>(run.dst + at);
    [[maybe_unused]] const __m256i front = CopyHalfLine<kStores>(from, to);
    [[maybe_unused]] const __m256i back = CopyHalfLine<kStores>(from + 1, to + 1);
    (taps(front, back), ...);
  }
}

// NOLINTEND(portability-simd-intrinsics)

// Both movers have these two methods. The second needs AVX2 and PREFETCHW.
struct PlainMover {
  static void Bytes(Run run) { std::memcpy(run.dst, run.src, run.bytes); }

  template <Stores kStores>
  static void Lines(Run run, Run coming) {
    CopyLines<kStores>(run, coming);
  }
};

class SummingMover {
 public:
  explicit SummingMover(Packed packed) : packed_(packed) {}

  uint64_t sum() const { return sum_.value() + wide_.value(); }

  void Bytes(Run run) {
    PlainMover::Bytes(run);
    Sum(run);
  }

  // The arithmetic hides in the wait for memory, but lets the core see less far ahead by itself.
  template <Stores kStores>
  void Lines(Run run, Run coming) {
    if (OffsetOf(run) % 8 != 0) {
      CopyLines<kStores>(run, coming);
      return Sum(run);
    }
    wide_.Seek(OffsetOf(run) / 8);
    if (kStores == Stores::kStreaming || packed_.is_source)
      return CopyLines<kStores>(run, coming, wide_);
    LineClaimer claimer = {run.dst};
    CopyLines<kStores>(run, coming, wide_, claimer);
  }

 private:
  const char* InSlot(Run run) const { return packed_.is_source ? run.src : run.dst; }
  uint32_t OffsetOf(Run run) const {
    return reinterpret_cast<uintptr_t>(InSlot(run)) - packed_.slot;
  }

  void Sum(Run run) {
    const char* data = InSlot(run);
    const uint32_t offset = OffsetOf(run);
    Checksum sum = sum_;  // A copy, which the bytes cannot alias.
    for (int64_t at = 0; at < run.bytes;) {
      const bool whole_word = (offset + at) % 8 == 0 && at + 8 <= run.bytes;
      uint64_t bytes = static_cast<uint8_t>(data[at]);
      if (whole_word) std::memcpy(&bytes, data + at, 8);
      sum.Add(offset + at, bytes);
      at += whole_word ? 8 : 1;
    }
    sum_ = sum;
  }

  WideChecksum wide_;
  Checksum sum_;
  Packed packed_;
};

// Asks the cache for the start of a run, from byte `first` on.
inline void Announce(Run run, int64_t first = 0) {
  for (int64_t at = first; at < std::min(run.bytes, kLookAhead); at += kLine)
    __builtin_prefetch(run.src + at);
}

// Copies one run, and announces another.
template <Stores kStores, typename Mover>
void CopyRun(Mover& mover, Run run, Run coming) {
  const int64_t head = std::min<int64_t>(run.bytes, -reinterpret_cast<uintptr_t>(run.dst) % kLine);
  const int64_t body = (run.bytes - head) / kLine * kLine;
  const int64_t tail = run.bytes - head - body;
  if (head != 0) mover.Bytes(run.Part(0, head));
  // The rest of a long run is announced too, but for a plain streamed one: the hardware does
  // better.
  constexpr bool kAllThrough = kStores == Stores::kCached || std::is_same_v<Mover, SummingMover>;
  const int64_t early = kAllThrough ? std::max<int64_t>(body - kLookAhead, 0) : 0;
  if (early != 0)
    mover.template Lines<kStores>(run.Part(head, early), run.Part(head + kLookAhead, early));
  coming.bytes = std::min(coming.bytes, kLookAhead);
  if (body != 0) mover.template Lines<kStores>(run.Part(head + early, body - early), coming);
  if (tail != 0) mover.Bytes(run.Part(head + body, tail));
  Announce(coming, body - early);
}

// The hardware cannot foresee the jump to a shuffled page. So each run is announced while the one
// `lead` places before it is copied. Between runs of whole lines nothing is called, so this copy
// of the mover can stay in registers.
template <typename Mover>
[[gnu::target("avx2,prfchw"), gnu::flatten]] void CopyRuns(Mover& result, std::span<const Run> runs,
                                                           size_t lead, Stores stores) {
  // With fewer whole lines than this, the partial ones at its ends would make streaming slow.
  constexpr int64_t kShortestStreamed = 4 * kLine;
  Mover mover = result;
  for (size_t i = 0; i < std::min(lead, runs.size()); ++i) Announce(runs[i]);
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run coming = i + lead < runs.size() ? runs[i + lead] : Run();
    if (stores == Stores::kStreaming && runs[i].bytes >= kShortestStreamed) {
      CopyRun<Stores::kStreaming>(mover, runs[i], coming);
    } else {
      CopyRun<Stores::kCached>(mover, runs[i], coming);
    }
  }
  result = mover;
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_RUNS_CPU_H_
