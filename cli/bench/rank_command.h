#ifndef KVHAUL_CLI_BENCH_RANK_COMMAND_H_
#define KVHAUL_CLI_BENCH_RANK_COMMAND_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

// The hidden command that a rank's process runs. Its standard input is a socket to the coordinator.
std::unique_ptr<Command> NewRankCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_RANK_COMMAND_H_
