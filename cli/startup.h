// What must happen before the static constructors of UCX run. Linking this library does it.

#ifndef KVHAUL_CLI_STARTUP_H_
#define KVHAUL_CLI_STARTUP_H_

namespace kvhaul::cli {

// The real standard output. UCX and NCCL log to descriptor 1, so that has become standard error,
// here and in our children.
int RealStdout();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STARTUP_H_
