#include "tests/engine/rows/reference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

namespace kvhaul::test {
namespace {

constexpr std::array<double, 8> kFp4Sizes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

// A floating-point type of one or two bytes, as a list of its values.
class SmallFloat {
 public:
  SmallFloat(int exponent_bits, int mantissa_bits, uint32_t largest, bool has_infinity)
      : sign_(1 << (exponent_bits + mantissa_bits)),
        largest_(largest),
        has_infinity_(has_infinity) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    for (uint32_t code = 0; code <= largest + 1; ++code) {
      const int exponent = code >> mantissa_bits;
      const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
      sizes_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                     : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  float ValueOf(uint32_t bits) const {
    const uint32_t code = bits % sign_;
    float size = NAN;
    if (code <= largest_) size = sizes_[code];
    if (code == largest_ + 1 && has_infinity_) size = INFINITY;
    return bits >= sign_ ? -size : size;
  }

  uint32_t Nearest(float number) const {
    if (std::isnan(number)) return sign_ - 1;
    const bool saturates = sign_ == 0x80;
    const double size = std::min<double>(std::abs(number), sizes_[largest_ + (saturates ? 0 : 1)]);
    uint32_t code = std::ranges::lower_bound(sizes_, size) - sizes_.begin();
    if (code > 0) {
      const double midpoint = (sizes_[code - 1] + sizes_[code]) / 2;
      if (size < midpoint || (size == midpoint && code % 2 == 1)) --code;
    }
    return code + (std::signbit(number) ? sign_ : 0);
  }

 private:
  uint32_t sign_;
  uint32_t largest_;
  bool has_infinity_;
  std::vector<double> sizes_;  // By code, up to one step past the largest.
};

const SmallFloat& TypeOf(DType dtype) {
  static const std::map<DType, SmallFloat> types = {{DType::kFp8E4m3, {4, 3, 0x7E, false}},
                                                    {DType::kFp8E5m2, {5, 2, 0x7B, true}},
                                                    {DType::kFp16, {5, 10, 0x7BFF, true}},
                                                    {DType::kBf16, {8, 7, 0x7F7F, true}}};
  return types.at(dtype);
}

void Append(Bytes& to, const Bytes& more) { to.insert(to.end(), more.begin(), more.end()); }

Numbers Over(std::span<const float> numbers, float scale) {
  Numbers quotients;
  for (const float number : numbers) quotients.push_back(number / scale);
  return quotients;
}

// NaN if a number is not finite.
float PeakOf(std::span<const float> block) {
  float peak = 0;
  for (const float number : block) {
    if (!std::isfinite(number)) return NAN;
    peak = std::max(peak, std::abs(number));
  }
  return peak;
}

uint8_t NearestFp4(double size) {
  uint8_t best = 0;
  for (uint8_t code = 1; code < 8; ++code) {
    if (std::abs(kFp4Sizes[code] - size) <= std::abs(kFp4Sizes[best] - size)) best = code;
  }
  return best;
}

StoredRow StoreFp4(std::span<const float> row) {
  StoredRow stored{.data = Bytes(row.size() / 2)};
  for (size_t start = 0; start < row.size(); start += 16) {
    const double peak = PeakOf(row.subspan(start, 16));
    const int e = std::isnan(peak) ? 128 : std::ceil(std::log2(std::max(peak / 6, 1e-10)));
    stored.scales.push_back(e + 127);
    for (size_t i = start; i < start + 16; ++i) {
      const int size = std::isnan(peak) ? 0 : NearestFp4(std::abs(row[i] / std::exp2(e)));
      stored.data[i / 2] += (size + (row[i] < 0 ? 8 : 0)) * (i % 2 == 0 ? 1 : 16);
    }
  }
  return stored;
}

Numbers LoadFp4(const StoredRow& row) {
  Numbers numbers;
  for (size_t i = 0; i < row.data.size() * 2; ++i) {
    const int code = i % 2 == 0 ? row.data[i / 2] % 16 : row.data[i / 2] / 16;
    const int scale = row.scales[i / 16];
    const double size = scale == 255 ? NAN : std::ldexp(kFp4Sizes[code % 8], scale - 127);
    const float narrow = size >= 0x1p128 ? INFINITY : size;
    numbers.push_back(code >= 8 ? -narrow : narrow);
  }
  return numbers;
}

StoredRow StoreFp8Blocks(std::span<const float> row) {
  StoredRow stored;
  for (size_t start = 0; start < row.size(); start += 128) {
    const auto block = row.subspan(start, std::min<size_t>(128, row.size() - start));
    const float scale = PeakOf(block) / 448;
    Append(stored.scales, Pack(DType::kFp32, {&scale, 1}));
    Append(stored.data,
           scale == 0 ? Bytes(block.size()) : Pack(DType::kFp8E4m3, Over(block, scale)));
  }
  return stored;
}

Numbers LoadFp8Blocks(std::span<const uint8_t> data, std::span<const uint8_t> scale_bytes) {
  Numbers numbers = Unpack(DType::kFp8E4m3, data);
  const Numbers scales = Unpack(DType::kFp32, scale_bytes);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] *= scales[i / 128];
  return numbers;
}

}  // namespace

Bytes Pack(DType dtype, std::span<const float> numbers) {
  const int size = SizeOf(dtype);
  Bytes bytes(numbers.size() * size);
  for (size_t i = 0; i < numbers.size(); ++i) {
    uint32_t bits = std::isnan(numbers[i]) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(numbers[i]);
    if (dtype != DType::kFp32) bits = TypeOf(dtype).Nearest(numbers[i]);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

Numbers Unpack(DType dtype, std::span<const uint8_t> bytes) {
  const int size = SizeOf(dtype);
  Numbers numbers(bytes.size() / size);
  for (size_t i = 0; i < numbers.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    numbers[i] = dtype == DType::kFp32 ? std::bit_cast<float>(bits) : TypeOf(dtype).ValueOf(bits);
  }
  return numbers;
}

StoredRow Codec::Store(std::span<const float> row) const {
  if (kind == kCast) return {Pack(dtype, Over(row, scale))};
  if (kind == kFp4) return StoreFp4(row);
  if (kind == kIndex) return StoreFp8Blocks(row);
  auto [data, scales] = StoreFp8Blocks(row.first(latent));
  Append(data, scales);
  Append(data, Pack(DType::kBf16, row.subspan(latent)));
  return {data};
}

Numbers Codec::Load(const StoredRow& row) const {
  if (kind == kFp4) return LoadFp4(row);
  if (kind == kIndex) return LoadFp8Blocks(row.data, row.scales);
  if (kind == kCast) {
    Numbers numbers = Unpack(dtype, row.data);
    for (float& number : numbers) number *= scale;
    return numbers;
  }
  const std::span<const uint8_t> bytes = row.data;
  const int scale_bytes = latent / 128 * 4;
  Numbers numbers = LoadFp8Blocks(bytes.first(latent), bytes.subspan(latent, scale_bytes));
  for (const float number : Unpack(DType::kBf16, bytes.subspan(latent + scale_bytes))) {
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace kvhaul::test
