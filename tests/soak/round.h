// The soak goes in rounds. In each, two prefill and two decode instances play out one random plan,
// which every rank works out for itself.

#ifndef KVHAUL_TESTS_SOAK_ROUND_H_
#define KVHAUL_TESTS_SOAK_ROUND_H_

#include <array>
#include <cstdint>
#include <vector>

#include "tests/conformance/commands.h"

namespace kvhaul::test {

// The steady instances live through the whole soak. Ranks of the mortal ones are killed.
enum Instance : uint8_t { kSteady, kMortal };

struct Move {
  Request request;
  Instance from = kSteady;
  Instance to = kSteady;
  bool sender_cancels = false;
  bool receiver_cancels = false;
};

struct Round {
  static constexpr int kMoves = 100;
  // Room for two rounds, so that pages lie idle for a while and a late write stays to be seen.
  static Shape ShapeOf(int tp, int page_size);

  std::vector<Move> Plan() const;

  uint64_t seed = 0;
  int number = 0;
  bool has_death = false;
  std::array<Text, 2> prefills;  // Their leaders' addresses.
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SOAK_ROUND_H_
