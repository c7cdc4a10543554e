#ifndef KVHAUL_TESTS_CONFORMANCE_PREFILL_CHILD_H_
#define KVHAUL_TESTS_CONFORMANCE_PREFILL_CHILD_H_

#include <string_view>

namespace kvhaul::test {

// With this argument, the test binary is a prefill rank.
inline constexpr std::string_view kPrefillFlag = "--prefill";

// Obeys the commands that arrive on standard input, a socket, until it closes.
void ServeAsPrefill();

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_PREFILL_CHILD_H_
