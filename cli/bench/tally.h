#ifndef KVHAUL_CLI_BENCH_TALLY_H_
#define KVHAUL_CLI_BENCH_TALLY_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/outcome.h"

namespace kvhaul::cli {

// The figures of a run. A request succeeds only if it does on every decode rank.
class Tally {
 public:
  void AddRound(std::span<const RankOutcome> ranks);
  void AddMismatched(int64_t bytes) { mismatched_bytes_ += bytes; }
  // Counts what is left of `requests` as failed.
  void Abandon(int64_t requests, std::string cause);

  int64_t requests() const { return failed_ + std::ssize(latencies_ns_); }
  int64_t failed() const { return failed_; }
  const std::string& error() const { return error_; }  // Why the run stopped, or else the first.
  int64_t bytes() const { return bytes_; }
  int64_t mismatched_bytes() const { return mismatched_bytes_; }
  double seconds() const { return timed_ns_ / 1e9; }
  double gb_per_s() const { return timed_ns_ > 0 ? bytes_ / 1e9 / seconds() : 0; }
  // By nearest rank, over the requests that succeeded; 0 without any.
  double LatencyMs(int percentile) const;
  // What carried most bytes. Its wire is empty if nothing arrived.
  Carrier main_carrier() const;

 private:
  int64_t failed_ = 0;
  std::string error_;
  int64_t bytes_ = 0;
  int64_t mismatched_bytes_ = 0;
  int64_t timed_ns_ = 0;
  std::vector<int64_t> latencies_ns_;
  std::vector<Carrier> carriers_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_TALLY_H_
