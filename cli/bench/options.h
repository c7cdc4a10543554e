#ifndef KVHAUL_CLI_BENCH_OPTIONS_H_
#define KVHAUL_CLI_BENCH_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/address.h"
#include "cli/bench/job.h"
#include "cli/deployment.h"
#include "cli/flag.h"

namespace kvhaul::cli {

// The flags of `bench`, as given.
struct BenchOptions {
  std::vector<Flag> Flags();

  // Refuses what cannot work on this machine, before any process starts.
  Result<Job> ToJob() const;

  Deployment deployment;
  std::optional<int64_t> tokens;
  std::optional<std::string> trace;
  std::optional<int64_t> requests;
  std::optional<int64_t> max_tokens;
  int concurrency = 8;
  Path path = Path::kAuto;
  Checksums checksums = Checksums::kStaged;
  std::string token;
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  std::chrono::milliseconds idle{};
  std::chrono::milliseconds prefill_time{};
  bool alongside = false;
  std::optional<Role> role;
  std::optional<Address> listen;
  std::optional<Address> peer;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_OPTIONS_H_
