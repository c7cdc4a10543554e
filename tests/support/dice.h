#ifndef KVHAUL_TESTS_SUPPORT_DICE_H_
#define KVHAUL_TESTS_SUPPORT_DICE_H_

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

namespace kvhaul::test {

// Uses none of the standard distributions, whose results differ between libraries.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t Below(int64_t end) { return engine_() % end; }
  int64_t Between(int64_t low, int64_t high) { return low + Below(high - low + 1); }
  bool OneIn(int n) { return Below(n) == 0; }

  // Spread over two orders of magnitude, so that whatever can overtake sometimes does.
  std::chrono::nanoseconds UpTo(std::chrono::nanoseconds longest) {
    return std::chrono::nanoseconds(Between(0, longest.count() >> Below(7)));
  }

  auto& Among(auto& items) { return items[Below(std::size(items))]; }

  template <typename T>
  T Pick(std::initializer_list<T> items) {
    return items.begin()[Below(items.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_DICE_H_
