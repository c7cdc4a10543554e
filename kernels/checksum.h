// The checksum of a staging slot. Its formula is part of the protocol.
//
// Each 8-byte word has a 32-bit weight of its own, and each half of the word is multiplied by it.
// The sum is linear, so a copy may add any bytes in any order, and on any number of threads. Damage
// within four aligned bytes always shows. It is no defence against a forger.

#ifndef KVHAUL_KERNELS_CHECKSUM_H_
#define KVHAUL_KERNELS_CHECKSUM_H_

#include <cstdint>

namespace kvhaul::kernels {

// The side of a copy that lies in a slot, of up to 4 GiB.
struct Packed {
  bool is_source = false;
  uintptr_t slot = 0;
};

struct Checksum {
  static constexpr uint32_t kStep = 0x9e3779b1;
  static constexpr int kFold = 15;

  // No two are the same, and none is 0. Without the fold, errors in neighbours could cancel out.
  static constexpr uint32_t Weight(uint32_t word) {
    const uint32_t spread = (word + 1) * kStep;
    return spread ^ spread >> kFold;
  }

  constexpr void AddWord(uint32_t word, uint32_t low_half, uint32_t high_half) {
    const uint64_t weight = Weight(word);
    low += weight * low_half;
    high += weight * high_half;
  }

  // Up to eight bytes, in little-endian order, that lie within one word.
  constexpr void Add(uint32_t offset, uint64_t bytes) {
    const uint64_t in_word = bytes << offset % 8 * 8;
    AddWord(offset / 8, in_word, in_word >> 32);
  }

  // The values of the parts of a slot add up to that of the whole.
  constexpr uint64_t value() const { return low + high * 0xd1342543de82ef95; }

  uint64_t low = 0;
  uint64_t high = 0;
};

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_CHECKSUM_H_
