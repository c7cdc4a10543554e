// The encodings, written naively from their definitions. They share nothing with the kernels.

#ifndef KVHAUL_TESTS_ENGINE_ROWS_REFERENCE_H_
#define KVHAUL_TESTS_ENGINE_ROWS_REFERENCE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kvhaul/model.h"

namespace kvhaul::test {

using Bytes = std::vector<uint8_t>;
using Numbers = std::vector<float>;

// The nearest values of a floating-point type, one after another, and back.
Bytes Pack(DType dtype, std::span<const float> numbers);
Numbers Unpack(DType dtype, std::span<const uint8_t> bytes);

// One slot: what its field holds, and what its field of scales holds if it has one.
struct StoredRow {
  Bytes data;
  Bytes scales;
};

struct Codec {
  enum Kind : uint8_t { kCast, kFp4, kIndex, kSparse };

  StoredRow Store(std::span<const float> row) const;
  Numbers Load(const StoredRow& row) const;

  Kind kind = kCast;
  DType dtype = DType::kBf16;  // Of kCast.
  float scale = 1;             // Of kCast.
  int latent = 0;              // Of kSparse.
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_ENGINE_ROWS_REFERENCE_H_
