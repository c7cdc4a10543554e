#ifndef KVHAUL_CLI_BENCH_RANK_H_
#define KVHAUL_CLI_BENCH_RANK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/check.h"
#include "cli/bench/host_view.h"
#include "cli/bench/orders.h"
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
  Result<int64_t> Check();

 private:
  struct Request {
    int64_t id = 0;
    Selection selection;
    std::optional<Transfer> transfer;
  };

  bool sends() const { return spec_.role == Role::kPrefill; }
  std::chrono::milliseconds timeout() const { return std::chrono::milliseconds(spec_.timeout_ms); }
  std::vector<Receipt> ReceiveAll();
  void FinishSends();

  RankSpec spec_;
  Agent agent_;
  Pool pool_;
  HostView view_;
  Checker checker_;
  std::optional<Peer> peer_;
  std::vector<Request> requests_;  // Of this round.
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_RANK_H_
