// Runs the GPU kernel's packed arguments on the CPU, so that machines without a GPU test them.

#ifndef KVHAUL_TESTS_KERNELS_INTERPRETER_H_
#define KVHAUL_TESTS_KERNELS_INTERPRETER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/box.h"

namespace kvhaul::testing {

// Copies through PackLaunches, and fails the test if a launch breaks a rule that the kernel relies
// on. Returns the words that each launch used.
std::vector<uint32_t> InterpretLaunches(std::span<const kernels::Box> boxes);

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_KERNELS_INTERPRETER_H_
