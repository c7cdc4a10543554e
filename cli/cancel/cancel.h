#ifndef KVHAUL_CLI_CANCEL_CANCEL_H_
#define KVHAUL_CLI_CANCEL_CANCEL_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

// `kvhaul bench cancel`: times the cancel of a receive whose sender is frozen.
std::unique_ptr<Command> NewCancelCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_CANCEL_CANCEL_H_
