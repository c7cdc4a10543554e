#ifndef KVHAUL_CLI_PLAN_PLAN_H_
#define KVHAUL_CLI_PLAN_PLAN_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

// `kvhaul plan`: which rank sends what to which. Moves nothing, and makes no CUDA call.
std::unique_ptr<Command> NewPlanCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_PLAN_PLAN_H_
