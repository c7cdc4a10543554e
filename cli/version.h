#ifndef KVHAUL_CLI_VERSION_H_
#define KVHAUL_CLI_VERSION_H_

namespace kvhaul::cli {

// The build takes it from the file VERSION.
extern const char kVersion[];

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_VERSION_H_
