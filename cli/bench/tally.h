#ifndef KVHAUL_CLI_BENCH_TALLY_H_
#define KVHAUL_CLI_BENCH_TALLY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/median.h"
#include "cli/bench/outcome.h"

namespace kvhaul::cli {

// A pass runs from its first start on any rank to its last end, and the model's times are the mean.
PrefillOutcome Combine(std::span<const PrefillOutcome> ranks);

// The figures of a run. A request succeeds only if it does on every decode rank.
class Tally {
 public:
  void AddRound(std::span<const RankOutcome> ranks, const PrefillOutcome& prefill = {});
  void AddBaseline(std::span<const RankOutcome> ranks);
  void set_idle_cpu_percent(double percent) { idle_cpu_percent_ = percent; }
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

  // Medians, which are 0 without a sample.
  double send_call_us() const { return Median(send_call_ns_) / 1e3; }
  double receive_call_us() const { return Median(receive_call_ns_) / 1e3; }
  double publish_call_us() const { return Median(publish_call_ns_) / 1e3; }
  double exposed_ms() const { return Median(exposed_ns_) / 1e6; }
  double baseline_ms() const { return Median(baseline_ns_) / 1e6; }

  double model_alone_ms() const { return model_alone_seconds_ * 1e3; }
  double model_beside_ms() const { return model_beside_seconds_ * 1e3; }
  double model_overlap_percent() const {
    return 100 * (model_overlap_seconds_ / model_beside_seconds_);
  }
  std::optional<double> idle_cpu_percent() const { return idle_cpu_percent_; }

 private:
  int64_t failed_ = 0;
  std::string error_;
  int64_t bytes_ = 0;
  int64_t mismatched_bytes_ = 0;
  int64_t timed_ns_ = 0;
  std::vector<int64_t> latencies_ns_;
  std::vector<Carrier> carriers_;
  std::vector<int64_t> send_call_ns_;
  std::vector<int64_t> receive_call_ns_;
  std::vector<int64_t> publish_call_ns_;
  std::vector<int64_t> exposed_ns_;
  std::vector<int64_t> baseline_ns_;
  double model_alone_seconds_ = 0;
  double model_beside_seconds_ = 0;
  double model_overlap_seconds_ = 0;
  std::optional<double> idle_cpu_percent_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_TALLY_H_
