// The checksum of whole words, a cache line at a time, in vectors of either width.

#ifndef KVHAUL_KERNELS_LINE_SUMS_CPU_H_
#define KVHAUL_KERNELS_LINE_SUMS_CPU_H_

#include <immintrin.h>

#include <cstdint>

#include "kernels/checksum.h"
#include "kernels/runs_cpu.h"

namespace kvhaul::kernels {

// NOLINTBEGIN(portability-simd-intrinsics)

// Each 64-bit lane does what AddWord does.
class Avx2Checksum {
 public:
  // Does `work` as one function that may use these instructions, so the sum can stay in registers.
  [[gnu::target("avx2,prfchw"), gnu::flatten]] static void Within(auto work) { work(); }

  // The back half of a line may lie elsewhere than right after the front: `back` words on.
  [[gnu::target("avx2")]] void Seek(uint32_t word, int back = 4) {
    const __m256i places = _mm256_setr_epi32(1, 1 + back, 2, 2 + back, 3, 3 + back, 4, 4 + back);
    const __m256i in_line = _mm256_mullo_epi32(places, _mm256_set1_epi32(Checksum::kStep));
    spread_ = _mm256_add_epi32(_mm256_set1_epi32(word * Checksum::kStep), in_line);
  }

  // Adds a line, and moves `words` on from its start.
  [[gnu::target("avx2")]] void operator()(__m256i front, __m256i back, uint32_t words = 8) {
    AddLine(Split(front), Split(back), words);
  }

  [[gnu::target("avx2")]] void Read(const char* line) {
    AddLine(Load(line), Load(line + kLine / 2), /*words=*/8);
  }

  [[gnu::target("avx2")]] void ReadTwo(const char* lines) {
    Read(lines);
    Read(lines + kLine);
  }

  // Reads four words, and moves `words` on from the first of them.
  [[gnu::target("avx2")]] void ReadHalf(const char* half, uint32_t words) {
    Add(Load(half), TakeWeights(words));
  }

  uint64_t value() const {
    uint64_t total = 0;
    for (int lane = 0; lane < 4; ++lane) total += Checksum(low_[lane], high_[lane]).value();
    return total;
  }

 private:
  // The halves of four words. A product ignores what lies above them in their lanes.
  struct Words {
    __m256i low;
    __m256i high;
  };

  [[gnu::target("avx2")]] static Words Split(__m256i words) {
    return {words, _mm256_srli_epi64(words, 32)};
  }

  // A load can bring the high halves down by itself, which spares the arithmetic units.
  [[gnu::target("avx2")]] static Words Load(const char* words) {
    const __m256 high = _mm256_movehdup_ps(_mm256_loadu_ps(reinterpret_cast<const float*>(words)));
    return {LoadHalfLine(words), _mm256_castps_si256(high)};
  }

  [[gnu::target("avx2")]] __m256i TakeWeights(uint32_t words) {
    const __m256i weights = _mm256_xor_si256(spread_, _mm256_srli_epi32(spread_, Checksum::kFold));
    spread_ = _mm256_add_epi32(spread_, _mm256_set1_epi32(words * Checksum::kStep));
    return weights;
  }

  [[gnu::target("avx2")]] void AddLine(const Words& front, const Words& back, uint32_t words) {
    const __m256i weights = TakeWeights(words);
    Add(front, weights);
    Add(back, _mm256_srli_epi64(weights, 32));
  }

  [[gnu::target("avx2")]] void Add(const Words& words, __m256i weights) {
    low_ = _mm256_add_epi64(low_, _mm256_mul_epu32(words.low, weights));
    high_ = _mm256_add_epi64(high_, _mm256_mul_epu32(words.high, weights));
  }

  __m256i spread_ = {};  // Lane i has that of the front's word i, and the back's above it.
  __m256i low_ = {};
  __m256i high_ = {};
};

// The same in fewer instructions, since the wait for a fast memory does not hide them all.
class Avx512Checksum {
 public:
  [[gnu::target("avx512f,prfchw"), gnu::flatten]] static void Within(auto work) { work(); }

  [[gnu::target("avx512f")]] void Seek(uint32_t word) {
    const __m512i places = _mm512_setr_epi32(1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15, 8, 16);
    const __m512i in_lines = _mm512_mullo_epi32(places, _mm512_set1_epi32(Checksum::kStep));
    spread_ = _mm512_add_epi32(_mm512_set1_epi32(word * Checksum::kStep), in_lines);
  }

  [[gnu::target("avx512f")]] void operator()(__m256i front, __m256i back) {
    AddLine(_mm512_maskz_inserti64x4(kAllWords, _mm512_castsi256_si512(front), back, 1));
  }

  [[gnu::target("avx512f")]] void Read(const char* line) { AddLine(_mm512_loadu_si512(line)); }

  // Two lines share the work on their weights, and on the chain of additions.
  [[gnu::target("avx512f")]] void ReadTwo(const char* lines) {
    const __m512i weights = TakeWeights(/*lines=*/2);
    const __m512i next_weights = HighHalves(weights);
    const char* next = lines + kLine;
    low_ = _mm512_add_epi64(low_, _mm512_add_epi64(Times(_mm512_loadu_si512(lines), weights),
                                                   Times(_mm512_loadu_si512(next), next_weights)));
    high_ = _mm512_add_epi64(high_, _mm512_add_epi64(Times(LoadHighHalves(lines), weights),
                                                     Times(LoadHighHalves(next), next_weights)));
  }

  uint64_t value() const {
    uint64_t total = 0;
    for (int lane = 0; lane < 8; ++lane) total += Checksum(low_[lane], high_[lane]).value();
    return total;
  }

 private:
  // Without a mask the instructions are the same, but GCC 12 warns inside its own header.
  static constexpr __mmask8 kAllWords = 0xff;
  static constexpr __mmask16 kAllHalves = 0xffff;

  [[gnu::target("avx512f")]] static __m512i Times(__m512i halves, __m512i weights) {
    return _mm512_maskz_mul_epu32(kAllWords, halves, weights);
  }

  [[gnu::target("avx512f")]] static __m512i HighHalves(__m512i words) {
    return _mm512_maskz_srli_epi64(kAllWords, words, 32);
  }

  [[gnu::target("avx512f")]] static __m512i LoadHighHalves(const char* line) {
    return _mm512_castps_si512(_mm512_maskz_movehdup_ps(kAllHalves, _mm512_loadu_ps(line)));
  }

  [[gnu::target("avx512f")]] __m512i TakeWeights(uint32_t lines) {
    const __m512i weights = spread_ ^ _mm512_maskz_srli_epi32(kAllHalves, spread_, Checksum::kFold);
    spread_ = _mm512_add_epi32(spread_, _mm512_set1_epi32(8 * lines * Checksum::kStep));
    return weights;
  }

  [[gnu::target("avx512f")]] void AddLine(__m512i words) {
    const __m512i weights = TakeWeights(/*lines=*/1);
    low_ = _mm512_add_epi64(low_, Times(words, weights));
    high_ = _mm512_add_epi64(high_, Times(HighHalves(words), weights));
  }

  __m512i spread_ = {};  // Lane i has that of word i in its low half, and of word i + 8 above it.
  __m512i low_ = {};
  __m512i high_ = {};
};

// NOLINTEND(portability-simd-intrinsics)

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_LINE_SUMS_CPU_H_
