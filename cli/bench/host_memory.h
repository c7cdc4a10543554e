#ifndef KVHAUL_CLI_BENCH_HOST_MEMORY_H_
#define KVHAUL_CLI_BENCH_HOST_MEMORY_H_

#include <cstdint>

namespace kvhaul::cli {

// The least of MemAvailable and the limits of this process's control groups. Past it, allocating
// succeeds and the kernel then kills something.
int64_t AvailableHostBytes();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_HOST_MEMORY_H_
