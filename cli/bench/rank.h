#ifndef KVHAUL_CLI_BENCH_RANK_H_
#define KVHAUL_CLI_BENCH_RANK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/check.h"
#include "cli/bench/forward_pass.h"
#include "cli/bench/host_view.h"
#include "cli/bench/orders.h"
#include "cli/bench/products.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {

// One rank of a bench: what a serving engine would do with its agent and pool, and the check.
class Rank {
 public:
  static Result<std::unique_ptr<Rank>> Start(RankSpec spec);
  Rank(RankSpec spec, Agent agent, Pool pool);

  const std::string& address() const { return agent_.address(); }

  // The orders of orders.h.
  Status Connect(const std::string& leader);
  Status Prepare(const Round& round);
  RankOutcome Receive();
  Status Compute();
  const PrefillOutcome& prefill_outcome() const { return prefill_outcome_; }
  Result<int64_t> Check();

 private:
  struct Request {
    int64_t id = 0;
    std::string key;
    Selection selection;
    std::optional<Transfer> transfer;
    int64_t sent_ns = 0;
  };

  bool sends() const { return spec_.role == Role::kPrefill; }
  std::chrono::milliseconds timeout() const { return std::chrono::milliseconds(spec_.timeout_ms); }
  bool streamed() const { return spec_.prefill_time_ms > 0 && purpose_ == Purpose::kMeasured; }

  Status StartModel();
  Status PostSends();
  void AwaitReceiver(const Request& request) const;
  Status PublishAll();
  Status MultiplyAlongside();
  int64_t AwaitLastSend() const;  // Gives the time of its end.
  std::vector<Transfer> AwaitCompletions(const Request& oldest);
  std::vector<Receipt> ReceiveAll();
  void FinishSends();

  RankSpec spec_;
  Agent agent_;
  Pool pool_;
  HostView view_;
  Checker checker_;
  std::optional<Peer> peer_;
  std::optional<ForwardPass> forward_pass_;
  std::optional<Products> products_;
  double baseline_seconds_ = 0;  // How long the sends of the last baseline were at work.

  // Of this round.
  Purpose purpose_ = Purpose::kWarmUp;
  std::vector<Request> requests_;
  PrefillOutcome prefill_outcome_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_RANK_H_
