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

struct Run {
  Run Part(int64_t first, int64_t count) const { return {src + first, dst + first, count}; }

  const char* src = nullptr;
  char* dst = nullptr;
  int64_t bytes = 0;
};

// Both movers have these two methods. Lines takes whole lines of the destination, and for each
// asks the cache for one of `coming`.
class PlainMover {
 public:
  static void Bytes(Run run) { std::memcpy(run.dst, run.src, run.bytes); }

  template <Stores kStores>
  void Lines(Run run, Run coming) const {
    has_avx2_ ? WideLines<kStores>(run, coming) : Bytes(run);
  }

 private:
  template <Stores kStores>
  __attribute__((target("avx2"))) static void WideLines(Run run, Run coming) {
    for (int64_t at = 0; at < run.bytes; at += kLine) {
      if (at < coming.bytes) __builtin_prefetch(coming.src + at);
      const auto* from = reinterpret_cast<const __m256i*>(run.src + at);
      auto* to = reinterpret_cast<__m256i*>(run.dst + at);
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) {
        const __m256i value = _mm256_loadu_si256(from + i);
        kStores == Stores::kStreaming ? _mm256_stream_si256(to + i, value)
                                      : _mm256_store_si256(to + i, value);
      }
    }
  }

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

  // The arithmetic hides in the wait for memory. Each 64-bit lane does what AddWord does.
  // NOLINTBEGIN(portability-simd-intrinsics)
  template <Stores kStores>
  __attribute__((target("avx2"))) void FusedLines(Run run, Run coming) {
    const __m256i step = _mm256_set1_epi64x(Checksum::kStep);
    const __m256i words =
        _mm256_add_epi64(_mm256_set1_epi64x(OffsetOf(run) / 8), _mm256_setr_epi64x(1, 2, 3, 4));
    const __m256i stride = _mm256_slli_epi32(step, 2);
    __m256i spread = _mm256_mul_epu32(words, step);
    __m256i low = _mm256_setzero_si256();
    __m256i high = _mm256_setzero_si256();
    for (int64_t at = 0; at < run.bytes; at += kLine) {
      if (at < coming.bytes) __builtin_prefetch(coming.src + at);
      const auto* from = reinterpret_cast<const __m256i*>(run.src + at);
      auto* to = reinterpret_cast<__m256i*>(run.dst + at);
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) {
        const __m256i value = _mm256_loadu_si256(from + i);
        kStores == Stores::kStreaming ? _mm256_stream_si256(to + i, value)
                                      : _mm256_store_si256(to + i, value);
        const __m256i weight = _mm256_xor_si256(spread, _mm256_srli_epi32(spread, Checksum::kFold));
        low = _mm256_add_epi64(low, _mm256_mul_epu32(value, weight));
        high = _mm256_add_epi64(high, _mm256_mul_epu32(_mm256_srli_epi64(value, 32), weight));
        spread = _mm256_add_epi32(spread, stride);
      }
    }
    for (int lane = 0; lane < 4; ++lane) {
      sum_.low += low[lane];
      sum_.high += high[lane];
    }
  }
  // NOLINTEND(portability-simd-intrinsics)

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
  if (body != 0) mover.template Lines<kStores>(run.Part(head, body), coming);
  if (tail != 0) mover.Bytes(run.Part(head + body, tail));
  return body;
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_RUNS_CPU_H_
