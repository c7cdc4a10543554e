#ifndef KVHAUL_CLI_STORE_AGENT_COMMAND_H_
#define KVHAUL_CLI_STORE_AGENT_COMMAND_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

std::unique_ptr<Command> NewAgentCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_AGENT_COMMAND_H_
