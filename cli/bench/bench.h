#ifndef KVHAUL_CLI_BENCH_BENCH_H_
#define KVHAUL_CLI_BENCH_BENCH_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

// `kvhaul bench`: moves requests between the processes of two instances, and checks every byte.
// Start reading at steps.h, for how the sides talk, and at orders.h, for how each drives its ranks.
std::unique_ptr<Command> NewBenchCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_BENCH_H_
