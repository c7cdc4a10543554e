#ifndef KVHAUL_CLI_COPY_TIMING_H_
#define KVHAUL_CLI_COPY_TIMING_H_

#include "absl/functional/function_ref.h"
#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// Medians over several repetitions, after a warm-up.
struct Timing {
  double seconds = 0;       // Of the work.
  double call_seconds = 0;  // For which the call held its caller.
};

// Does or queues the work once. Repetitions count from 0, and there are at least six.
using Work = absl::FunctionRef<Status(int repetition)>;

Result<Timing> TimeOnHost(Work work);
// The GPU's own time: the stream is held back until all repetitions are queued on it.
Result<Timing> TimeOnGpu(Stream stream, Work work);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_COPY_TIMING_H_
