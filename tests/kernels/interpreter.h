// Runs the GPU kernel's packed arguments on the CPU, so that machines without a GPU test them.

#ifndef KVHAUL_TESTS_KERNELS_INTERPRETER_H_
#define KVHAUL_TESTS_KERNELS_INTERPRETER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/box.h"
#include "kernels/lookup.h"

namespace kvhaul::test {

// Copies through PackLaunches, and fails the test if a launch breaks a rule that the kernel relies
// on. Returns the words that each launch used.
std::vector<uint32_t> InterpretLaunches(std::span<const kernels::Box> boxes,
                                        const kernels::Lookups& lookups = {});

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_KERNELS_INTERPRETER_H_
