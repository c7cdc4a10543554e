// The innermost loops of the CPU copy: one contiguous run, with or without its checksum.

#ifndef KVHAUL_KERNELS_RUNS_CPU_H_
#define KVHAUL_KERNELS_RUNS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "kernels/checksum.h"
#include "kernels/copy_cpu.h"

namespace kvhaul::kernels {

inline constexpr int64_t kLine = 64;
// How far ahead of the copy its reads are announced.
inline constexpr int64_t kLookAhead = 4096;

struct Run {
  Run Part(int64_t first, int64_t count) const { return {src + first, dst + first, count}; }

  const char* src = nullptr;
  char* dst = nullptr;
  int64_t bytes = 0;
};

// NOLINTBEGIN(portability-simd-intrinsics)

// The checksum of whole words, four at a time. Each 64-bit lane does what AddWord does.
class WideChecksum {
 public:
  [[gnu::target("avx2")]] explicit WideChecksum(uint32_t first_word)
      : spread_(_mm256_mul_epu32(
            _mm256_add_epi64(_mm256_set1_epi64x(first_word), _mm256_setr_epi64x(1, 2, 3, 4)),
            _mm256_set1_epi64x(Checksum::kStep))) {}

  [[gnu::target("avx2")]] void operator()(__m256i words) {
    const __m256i weight = _mm256_xor_si256(spread_, _mm256_srli_epi32(spread_, Checksum::kFold));
    low_ = _mm256_add_epi64(low_, _mm256_mul_epu32(words, weight));
    high_ = _mm256_add_epi64(high_, _mm256_mul_epu32(_mm256_srli_epi64(words, 32), weight));
    spread_ = _mm256_add_epi32(spread_, _mm256_set1_epi64x(4 * Checksum::kStep));
  }

  [[gnu::target("avx2")]] void AddTo(Checksum& sum) const {
    for (int lane = 0; lane < 4; ++lane) {
      sum.low += low_[lane];
      sum.high += high_[lane];
    }
  }

 private:
  __m256i spread_;
  __m256i low_ = {};
  __m256i high_ = {};
};

// Copies whole lines of the destination, and shows their bytes to any `taps`. For each line it asks
// the cache for one of `coming`.
template <Stores kStores>
[[gnu::target("avx2")]] void CopyLines(Run run, Run coming, auto&... taps) {
  for (int64_t at = 0; at < run.bytes; at += kLine) {
    if (at < coming.bytes) __builtin_prefetch(coming.src + at);
    const auto* from = reinterpret_cast<const __m256i*>(run.src + at);
    auto* to = reinterpret_cast<__m256i*>(run.dst + at);
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) {
      const __m256i value = _mm256_loadu_si256(from + i);
      kStores == Stores::kStreaming ? _mm256_stream_si256(to + i, value)
                                    : _mm256_store_si256(to + i, value);
      (taps(value), ...);
    }
  }
}

// NOLINTEND(portability-simd-intrinsics)

// Both movers have these two methods.
class PlainMover {
 public:
  static void Bytes(Run run) { std::memcpy(run.dst, run.src, run.bytes); }

  template <Stores kStores>
  void Lines(Run run, Run coming) const {
    has_avx2_ ? CopyLines<kStores>(run, coming) : Bytes(run);
  }

 private:
  bool has_avx2_ = __builtin_cpu_supports("avx2");
};

class SummingMover {
 public:
  explicit SummingMover(Packed packed) : packed_(packed) {}

  uint64_t sum() const { return sum_.value(); }

  void Bytes(Run run) {
    PlainMover::Bytes(run);
    Sum(run);
  }

  template <Stores kStores>
  void Lines(Run run, Run coming) {
    if (has_avx2_ && OffsetOf(run) % 8 == 0) return FusedLines<kStores>(run, coming);
    PlainMover().Lines<kStores>(run, coming);
    Sum(run);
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

  // The arithmetic hides in the wait for memory.
  template <Stores kStores>
  [[gnu::target("avx2"), gnu::flatten]] void FusedLines(Run run, Run coming) {
    WideChecksum wide(OffsetOf(run) / 8);
    CopyLines<kStores>(run, coming, wide);
    wide.AddTo(sum_);
  }

  Packed packed_;
  bool has_avx2_ = __builtin_cpu_supports("avx2");
  Checksum sum_;
};

// Returns how much of `coming` it has asked the cache for.
template <Stores kStores, typename Mover>
int64_t CopyRun(Mover& mover, Run run, Run coming) {
  const int64_t head = std::min<int64_t>(run.bytes, -reinterpret_cast<uintptr_t>(run.dst) % kLine);
  const int64_t body = (run.bytes - head) / kLine * kLine;
  const int64_t tail = run.bytes - head - body;
  if (head != 0) mover.Bytes(run.Part(0, head));
  // A gather announces the rest of a long run too. Beside streaming stores the hardware does
  // better.
  const int64_t early = kStores == Stores::kCached ? std::max<int64_t>(body - kLookAhead, 0) : 0;
  if (early != 0)
    mover.template Lines<kStores>(run.Part(head, early), run.Part(head + kLookAhead, early));
  if (body != 0) mover.template Lines<kStores>(run.Part(head + early, body - early), coming);
  if (tail != 0) mover.Bytes(run.Part(head + body, tail));
  return body - early;
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_RUNS_CPU_H_
