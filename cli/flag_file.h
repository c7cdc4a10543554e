#ifndef KVHAUL_CLI_FLAG_FILE_H_
#define KVHAUL_CLI_FLAG_FILE_H_

#include <vector>

#include "cli/flag.h"

namespace kvhaul::cli {

// Adds --flagfile, whose file sets any of `flags`, one on each line. The command line overrides it.
std::vector<Flag> WithFlagFile(std::vector<Flag> flags);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_FLAG_FILE_H_
