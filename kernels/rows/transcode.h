// The addressing and the arithmetic of the row kernels, for both the CPU and the GPU.
//
// The two give the same bits: no product is added to anything, so nothing can be fused, and every
// NaN is stored in one form.

#ifndef KVHAUL_KERNELS_ROWS_TRANSCODE_H_
#define KVHAUL_KERNELS_ROWS_TRANSCODE_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/rows/job.h"

namespace kvhaul::kernels {

inline constexpr uint32_t kInfinityBits = 0x7F800000;
inline constexpr uint32_t kNanBits = 0x7FFFFFFF;
inline constexpr float kLargestE4m3 = 448;
inline constexpr uint32_t kLeastFp4Scale = 127 - 33;  // ceil(log2(1e-10)) is -33.
inline constexpr uint32_t kNanFp4Scale = 255;

// These order as the magnitudes do, with infinity and then NaN above all numbers.
constexpr uint32_t MagnitudeBits(float value) { return std::bit_cast<uint32_t>(value) & kNanBits; }

constexpr __nv_fp8_interpretation_t Fp8Kind(Element element) {
  return element == Element::kFp8E4m3 ? __NV_E4M3 : __NV_E5M2;
}

__host__ __device__ inline float Decode(uint32_t bits, Element element) {
  if (element == Element::kFp32) return std::bit_cast<float>(bits);
  if (element == Element::kBf16) return std::bit_cast<float>(bits << 16);
  if (element == Element::kFp16) return __half2float(__ushort_as_half(bits));
  return __half2float(__nv_cvt_fp8_to_halfraw(bits, Fp8Kind(element)));
}

// To the nearest, ties to even. FP8 saturates.
__host__ __device__ inline uint32_t Encode(float value, Element element) {
  if (MagnitudeBits(value) > kInfinityBits) return kNanBits >> (32 - 8 * BytesOf(element));
  if (element == Element::kFp32) return std::bit_cast<uint32_t>(value);
  if (element == Element::kBf16) return __bfloat16_as_ushort(__float2bfloat16_rn(value));
  if (element == Element::kFp16) return __half_as_ushort(__float2half_rn(value));
  return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, Fp8Kind(element));
}

// 127 + the least e for which peak <= 6 * 2^e, or 1.5 * 2^(e + 2). No logarithm is as exact.
constexpr uint32_t Fp4ScaleFor(uint32_t peak_bits) {
  if (peak_bits >= kInfinityBits) return kNanFp4Scale;
  const uint32_t exponent = (peak_bits >> 23) + ((peak_bits & 0x7FFFFF) > 0x400000 ? 1 : 0);
  return exponent < kLeastFp4Scale + 2 ? kLeastFp4Scale : exponent - 2;
}

constexpr float DecodeFp4Scale(uint32_t byte) {
  if (byte == 0) return 0x1p-127F;
  return std::bit_cast<float>(byte == kNanFp4Scale ? kNanBits : byte << 23);
}

constexpr uint32_t EncodeFp4(float value, float scale) {
  const auto size = std::bit_cast<float>(MagnitudeBits(value / scale));
  const uint32_t midpoints_reached = (size >= 0.25F) + (size >= 0.75F) + (size >= 1.25F) +
                                     (size >= 1.75F) + (size >= 2.5F) + (size >= 3.5F) +
                                     (size >= 5);
  return midpoints_reached | (value < 0 ? 8 : 0);
}

constexpr float DecodeFp4(uint32_t code) {
  constexpr uint32_t kHalvesByCode = 0xC8643210;
  return (kHalvesByCode >> (code & 7) * 4 & 15) * ((code & 8) != 0 ? -0.5F : 0.5F);
}

// One element in memory.
struct Cell {
  __host__ __device__ uint32_t bits() const {
    if (BytesOf(element) == 1) return *reinterpret_cast<const uint8_t*>(address);
    if (BytesOf(element) == 2) return *reinterpret_cast<const uint16_t*>(address);
    return *reinterpret_cast<const uint32_t*>(address);
  }
  __host__ __device__ void set_bits(uint32_t bits) const {
    if (BytesOf(element) == 1) *reinterpret_cast<uint8_t*>(address) = bits;
    if (BytesOf(element) == 2) *reinterpret_cast<uint16_t*>(address) = bits;
    if (BytesOf(element) == 4) *reinterpret_cast<uint32_t*>(address) = bits;
  }
  __host__ __device__ float number() const { return Decode(bits(), element); }
  __host__ __device__ void set_number(float number) const { set_bits(Encode(number, element)); }

  uintptr_t address;
  Element element;
};

constexpr uintptr_t StartOfSlot(const PagedRows& rows, uint32_t slot) {
  const uint32_t within = rows.page_size.Split(slot);
  return rows.base + slot * rows.page_stride + within * rows.slot_stride;
}

constexpr Cell CellOf(const PagedRows& rows, uintptr_t slot_start, uint32_t index) {
  index += rows.first;
  const uint32_t inner = rows.inner_size.Split(index);
  const uint32_t middle = rows.middle_size.Split(index);
  return {slot_start + index * rows.strides[0] + middle * rows.strides[1] + inner * rows.strides[2],
          rows.element};
}

// One block of one row. The threads of a team share it: each has a `lane` below `lanes`, and
// `Max` gives all of them the largest of their arguments.
template <typename Team>
class RowBlock {
 public:
  __host__ __device__ RowBlock(const Segment& segment, uint32_t row, uint32_t slot, uint32_t block,
                               Team team)
      : segment_(segment),
        team_(team),
        values_(segment.values.base + row * segment.values.stride),
        data_(StartOfSlot(segment.data, slot)),
        scale_(CellOf(segment.scales, StartOfSlot(segment.scales, slot), block)),
        begin_(block * segment.block_values()),
        end_(std::min(begin_ + segment.block_values(), segment.values.width)) {}

  __host__ __device__ void Write() const {
    switch (segment_.encoding) {
      case Encoding::kVerbatim:
        return ForEach([&](uint32_t i) { Data(i).set_bits(Value(i).bits()); });
      case Encoding::kCast:
        return WriteOver(segment_.scale);
      case Encoding::kFp8Blocks:
        return WriteFp8();
      case Encoding::kFp4Blocks:
        return WriteFp4();
    }
  }

  __host__ __device__ void Read() const {
    switch (segment_.encoding) {
      case Encoding::kVerbatim:
        return ForEach([&](uint32_t i) { Value(i).set_bits(Data(i).bits()); });
      case Encoding::kCast:
        return ReadTimes(segment_.scale);
      case Encoding::kFp8Blocks:
        return ReadTimes(scale_.number());
      case Encoding::kFp4Blocks:
        return ReadFp4();
    }
  }

 private:
  constexpr Cell Data(uint32_t i) const { return CellOf(segment_.data, data_, i); }
  constexpr Cell Value(uint32_t i) const {
    return {values_ + uint64_t{i} * BytesOf(segment_.values.element), segment_.values.element};
  }

  // This thread's share of every `step`th value.
  template <typename Visit>
  __host__ __device__ void ForEach(Visit visit, uint32_t step = 1) const {
    for (uint32_t i = begin_ + team_.lane * step; i < end_; i += team_.lanes * step) visit(i);
  }

  __host__ __device__ uint32_t PeakBits() const {
    uint32_t peak = 0;
    ForEach([&](uint32_t i) { peak = std::max(peak, MagnitudeBits(Value(i).number())); });
    return team_.Max(peak);
  }

  __host__ __device__ void WriteOver(float scale) const {
    ForEach([&](uint32_t i) { Data(i).set_number(Value(i).number() / scale); });
  }

  __host__ __device__ void ReadTimes(float scale) const {
    ForEach([&](uint32_t i) { Value(i).set_number(Data(i).number() * scale); });
  }

  __host__ __device__ void WriteFp8() const {
    uint32_t peak = PeakBits();
    if (peak == kInfinityBits) peak = kNanBits;
    const float scale = std::bit_cast<float>(peak) / kLargestE4m3;
    if (team_.lane == 0) scale_.set_number(scale);
    if (scale != 0) return WriteOver(scale);
    ForEach([&](uint32_t i) { Data(i).set_bits(0); });
  }

  __host__ __device__ void WriteFp4() const {
    const uint32_t byte = Fp4ScaleFor(PeakBits());
    if (team_.lane == 0) scale_.set_bits(byte);
    const auto code = [&](uint32_t i) {
      return EncodeFp4(Value(i).number(), DecodeFp4Scale(byte));
    };
    ForEach([&](uint32_t i) { Data(i / 2).set_bits(code(i) | code(i + 1) << 4); }, /*step=*/2);
  }

  __host__ __device__ void ReadFp4() const {
    const float scale = DecodeFp4Scale(scale_.bits());
    ForEach([&](uint32_t i) {
      Value(i).set_number(DecodeFp4(Data(i / 2).bits() >> i % 2 * 4) * scale);
    });
  }

  const Segment& segment_;
  Team team_;
  uintptr_t values_;
  uintptr_t data_;
  Cell scale_;
  uint32_t begin_;
  uint32_t end_;
};

// Does one of the launch's blocks. All threads of the team must call it with the same one.
template <typename Team>
__host__ __device__ void Transcode(const RowLaunch& launch, uint32_t index, Team team) {
  const RowJob& job = launch.job;
  uint32_t block = launch.row_blocks.Split(index);
  const uint32_t row = launch.first_row + index;
  const uint32_t slot = job.lookup.ids != nullptr ? job.lookup.SlotOf(row) : launch.slots[index];
  if (slot == SlotLookup::kNoSlot) {
    *job.skipped = 1;
    return;
  }
  const bool second = block >= job.segments[0].blocks();
  if (second) block -= job.segments[0].blocks();
  const RowBlock<Team> work(job.segments[second ? 1 : 0], row, slot, block, team);
  return job.write ? work.Write() : work.Read();
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_ROWS_TRANSCODE_H_
