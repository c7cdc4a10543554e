// The speed of the bare medium, against which a run is judged.

#ifndef KVHAUL_CLI_BENCH_CEILING_H_
#define KVHAUL_CLI_BENCH_CEILING_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "cli/bench/address.h"
#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

struct Ceiling {
  double gb_per_s = 0;
  std::string medium;
};

// The prefill end of a measurement. It serves one client, on a free port of the given host.
class CeilingServer {
 public:
  virtual ~CeilingServer() = default;
  virtual int port() const = 0;
};

// One memcpy or cudaMemcpy. Host memory is pinned if the other end is a GPU.
Result<Ceiling> MeasureCopy(Memory from, Memory to);

// The better of one and four plain TCP sockets.
Result<std::unique_ptr<CeilingServer>> ServeSockets(const Address& host,
                                                    std::chrono::milliseconds timeout);
Result<Ceiling> MeasureSockets(const Address& server, std::chrono::milliseconds timeout);

// One contiguous transfer on the direct path. It is no larger than a round, as the wire may be
// slow.
Result<std::unique_ptr<CeilingServer>> ServeReads(const Address& host, int64_t round_bytes);
Result<Ceiling> MeasureReads(const Address& host, const Address& server, int64_t round_bytes,
                             std::chrono::milliseconds timeout);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_CEILING_H_
