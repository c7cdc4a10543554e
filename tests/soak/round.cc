#include "tests/soak/round.h"

#include <random>

namespace kvhaul::test {
namespace {

constexpr int64_t kLongestOrdinary = 24;
constexpr int64_t kLongest = 600;  // Several chunks.

}  // namespace

Shape Round::ShapeOf(int tp, int page_size) {
  return {.tp = tp,
          .page_size = page_size,
          .tokens = kMoves * kLongestOrdinary + kLongest,
          .requests = kMoves};
}

std::vector<Move> Round::Plan() const {
  std::mt19937_64 random(seed << 32 | number);
  const int long_one = random() % kMoves;
  std::vector<Move> moves;
  for (int i = 0; i < kMoves; ++i) {
    const int64_t tokens = i == long_one ? kLongest : 1 + random() % kLongestOrdinary;
    moves.push_back({.request = {number * kMoves + i, tokens},
                     .from = static_cast<Instance>(i % 2),
                     .to = static_cast<Instance>(i / 2 % 2),
                     .sender_cancels = random() % (i == long_one ? 3 : 8) == 0,
                     .receiver_cancels = random() % (i == long_one ? 3 : 8) == 0});
  }
  return moves;
}

}  // namespace kvhaul::test
