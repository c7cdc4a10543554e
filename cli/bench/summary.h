#ifndef KVHAUL_CLI_BENCH_SUMMARY_H_
#define KVHAUL_CLI_BENCH_SUMMARY_H_

#include <optional>

#include "cli/bench/ceiling.h"
#include "cli/bench/job.h"
#include "cli/bench/tally.h"
#include "cli/command.h"

namespace kvhaul::cli {

// What the decode side prints.
Report Summarize(const Job& job, Memory prefill_memory, const Tally& tally,
                 const std::optional<Ceiling>& ceiling);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_SUMMARY_H_
