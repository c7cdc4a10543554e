#ifndef KVHAUL_CLI_BENCH_COORDINATOR_H_
#define KVHAUL_CLI_BENCH_COORDINATOR_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/bench/job.h"
#include "cli/bench/link.h"
#include "cli/bench/rank_process.h"
#include "cli/json.h"

namespace kvhaul::cli {

// Drives the ranks of one side, in step with the other side. Every call that waits fails as soon as
// one of our ranks, or the other side, is lost.
class Coordinator {
 public:
  Coordinator(const Job& job, Role role, Link link);

  // Gives the address of rank 0.
  Result<Address> StartRanks();
  // Gives each rank the order, and returns the array of their results.
  Result<Json> OrderAll(Order order, const Json& argument = {});
  // The wrong and stray bytes on all ranks.
  Result<int64_t> CheckRanks();
  // Pauses for --idle, and gives the most CPU that a rank used meanwhile, in percent of a core.
  Result<double> IdleRanks();
  void StopRanks();

  // Waits until both sides have come to this step. Only prefill has a message.
  Result<Transfer> Meet(std::string_view step, const Json& message = Json::object(),
                        std::chrono::milliseconds timeout = Link::kForever);
  // On the prefill side: waits until decode meets us at one of these steps, and says which.
  Result<std::string> MeetAny(std::span<const std::string> steps);

  // Waits for the other side to leave.
  void Linger();
  void Leave(const Status& why) { link_.Leave(why); }

 private:
  RankSpec SpecOf(int rank) const;
  bool AllAnswered() const;
  Status WaitUntil(absl::FunctionRef<bool()> done);

  const Job& job_;
  Role role_;
  Link link_;
  std::vector<std::unique_ptr<RankProcess>> ranks_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_COORDINATOR_H_
