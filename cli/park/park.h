#ifndef KVHAUL_CLI_PARK_PARK_H_
#define KVHAUL_CLI_PARK_PARK_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

// `kvhaul bench park`: times parking a request in a node agent's host memory, and fetching it back.
std::unique_ptr<Command> NewParkCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_PARK_PARK_H_
