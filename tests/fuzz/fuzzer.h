// What the fuzzers share. Each case has a seed of its own, so that it can be run again alone.

#ifndef KVHAUL_TESTS_FUZZ_FUZZER_H_
#define KVHAUL_TESTS_FUZZ_FUZZER_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "tests/support/dice.h"

namespace kvhaul::test {

// A number near `usual`, a small one, or one at the edge of some type or limit.
int64_t Awkward(Dice& dice, int64_t usual);
// Flips, drops, repeats or inserts some bytes.
void Garble(Dice& dice, std::string& text);

// Runs the cases of --seed and --cases. `run` returns whether its input was accepted, and a long
// run must have some of each kind.
void Fuzz(absl::FunctionRef<bool(Dice&)> run);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_FUZZ_FUZZER_H_
