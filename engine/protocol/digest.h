#ifndef KVHAUL_ENGINE_PROTOCOL_DIGEST_H_
#define KVHAUL_ENGINE_PROTOCOL_DIGEST_H_

#include <cstdint>

#include "engine/protocol/io.h"

namespace kvhaul::engine {

// The checksum of a transfer on one link. Chunks may be added in any order, but two that have
// swapped their bytes change it. The formula is part of the protocol.
class Digest {
 public:
  void Add(const Chunk& chunk, uint64_t sum) {
    if (chunk.summed) value_ += Stir(Stir(chunk.id) + sum);
  }

  uint64_t value() const { return value_; }

 private:
  // One to one, so a change in one chunk's sum always shows.
  static uint64_t Stir(uint64_t x) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * kOdd;
    x = (x ^ x >> 29) * kOdd;
    return x ^ x >> 32;
  }

  uint64_t value_ = 0;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_DIGEST_H_
