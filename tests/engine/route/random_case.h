// Random pairs of instances of one tiny model, each with a request in its pools.

#ifndef KVHAUL_TESTS_ENGINE_ROUTE_RANDOM_CASE_H_
#define KVHAUL_TESTS_ENGINE_ROUTE_RANDOM_CASE_H_

#include <algorithm>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "kvhaul/layout.h"
#include "kvhaul/pool.h"
#include "tests/engine/route/reference.h"

namespace kvhaul::testing {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int Between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool OneIn(int n) { return Between(1, n) == 1; }

  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[engine_() % items.size()];
  }

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    std::ranges::shuffle(items, engine_);
  }

 private:
  std::mt19937_64 engine_;
};

// All its buffers lie in one arena, with guard bytes before, between and after them.
struct Instance {
  std::vector<Rank> ranks;
  int64_t arena_bytes = 0;
};

struct Case {
  Instance source;
  Instance destination;
  std::set<std::string> features;  // What the case exercises.
};

Case RandomCase(Dice& dice);

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_ENGINE_ROUTE_RANDOM_CASE_H_
