// What the fuzzers share. Each case has a seed of its own, so that it can be run again alone.

#ifndef KVHAUL_TESTS_FUZZ_FUZZER_H_
#define KVHAUL_TESTS_FUZZ_FUZZER_H_

#include <cstdint>
#include <random>
#include <string>

#include "absl/functional/function_ref.h"

namespace kvhaul::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  size_t Below(size_t limit) { return engine_() % limit; }
  auto& Among(auto& items) { return items[Below(std::size(items))]; }
  // A number near `usual`, a small one, or one at the edge of some type or limit.
  int64_t Awkward(int64_t usual);
  // Flips, drops, repeats or inserts some bytes.
  void Garble(std::string& text);

 private:
  std::mt19937_64 engine_;
};

// Runs the cases of --seed and --cases. `run` returns whether its input was accepted, and a long
// run must have some of each kind.
void Fuzz(absl::FunctionRef<bool(Dice&)> run);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_FUZZ_FUZZER_H_
