#ifndef KVHAUL_CLI_BENCH_TRACE_H_
#define KVHAUL_CLI_BENCH_TRACE_H_

#include <cstdint>
#include <istream>
#include <vector>

#include "kvhaul/status.h"

namespace kvhaul::cli {

// The prompt lengths of the first `limit` requests of a Mooncake trace, which has a JSON object
// with an `input_length` on each line. Reads no further. A trace without requests is an error.
Result<std::vector<int64_t>> ReadTrace(std::istream& trace, int64_t limit);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_TRACE_H_
