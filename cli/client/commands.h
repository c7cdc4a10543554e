#ifndef KVHAUL_CLI_CLIENT_COMMANDS_H_
#define KVHAUL_CLI_CLIENT_COMMANDS_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

std::unique_ptr<Command> NewPutCommand();
std::unique_ptr<Command> NewGetCommand();
std::unique_ptr<Command> NewSendCommand();
std::unique_ptr<Command> NewListCommand();
std::unique_ptr<Command> NewRemoveCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_CLIENT_COMMANDS_H_
