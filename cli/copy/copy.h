#ifndef KVHAUL_CLI_COPY_COPY_H_
#define KVHAUL_CLI_COPY_COPY_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

// `kvhaul bench copy`: times the copy kernels alone, each case beside one contiguous copy.
std::unique_ptr<Command> NewCopyCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_COPY_COPY_H_
