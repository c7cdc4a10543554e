#include "tests/fuzz/fuzzer.h"

#include <array>
#include <string_view>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "gmock/gmock.h"

ABSL_FLAG(uint64_t, seed, 0, "Of the first case");
ABSL_FLAG(uint64_t, cases, 20000, "How many each fuzzer runs");

namespace kvhaul::test {

int64_t Awkward(Dice& dice, int64_t usual) {
  const uint64_t near = dice.Below(3) - 1;
  const std::array<uint64_t, 5> choices = {
      usual + near, uint64_t{2} * usual, static_cast<uint64_t>(dice.Below(10) - 1),
      (uint64_t{1} << dice.Below(64)) + near, -(uint64_t{1} << dice.Below(64))};
  return dice.Among(choices);
}

void Garble(Dice& dice, std::string& text) {
  static constexpr std::string_view kWords[] = {"{",       "}",
                                                "[",       "]",
                                                "\"",      "\\",
                                                ",",       ":",
                                                "\n",      "\r",
                                                "-",       ".5",
                                                "e999",    "null",
                                                "NaN",     "\\u0000",
                                                "\\ud800", "\xef\xbb\xbf",
                                                "\xff",    "99999999999999999999"};
  if (text.empty()) return;
  const size_t at = dice.Below(text.size());
  switch (dice.Below(5)) {
    case 0:
      text[at] = static_cast<char>(text[at] ^ 1 << dice.Below(8));
      break;
    case 1:
      text.erase(at, dice.Below(2) == 0 ? 1 + dice.Below(8) : std::string::npos);
      break;
    case 2:
      text.insert(at, text.substr(dice.Below(text.size()), dice.Below(64)));
      break;
    case 3:
      text.insert(at, dice.Below(2000), text[at]);
      break;
    default:
      text.insert(at, dice.Among(kWords));
  }
}

void Fuzz(absl::FunctionRef<bool(Dice&)> run) {
  const uint64_t first = absl::GetFlag(FLAGS_seed);
  const uint64_t cases = absl::GetFlag(FLAGS_cases);
  uint64_t accepted = 0;
  for (uint64_t seed = first; seed - first < cases; ++seed) {
    Dice dice(seed);
    accepted += run(dice) ? 1 : 0;
    ASSERT_FALSE(testing::Test::HasFailure()) << "Again with --cases=1 --seed=" << seed;
  }
  if (cases < 1000) return;
  EXPECT_GT(accepted, cases / 20);
  EXPECT_GT(cases - accepted, cases / 20);
}

}  // namespace kvhaul::test

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  return RUN_ALL_TESTS();
}
