// The two sides of a bench, which follow steps.h. An error means bad input.

#ifndef KVHAUL_CLI_BENCH_SIDES_H_
#define KVHAUL_CLI_BENCH_SIDES_H_

#include "cli/bench/address.h"
#include "cli/bench/job.h"
#include "cli/bench/link.h"
#include "cli/command.h"

namespace kvhaul::cli {

Result<Report> RunPrefill(const Job& job, Link link);
Result<Report> RunDecode(const Job& job, Link link, const Address& peer);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_SIDES_H_
