#include <string>
#include <utility>
#include <vector>

#include "cli/bench/ceiling.h"
#include "cli/bench/coordinator.h"
#include "cli/bench/sides.h"
#include "cli/bench/steps.h"
#include "cli/bench/tally.h"

namespace kvhaul::cli {
namespace {

class PrefillSide {
 public:
  PrefillSide(const Job& job, Link link)
      : job_(job), coordinator_(job, Role::kPrefill, std::move(link)) {}

  Result<Report> Run() {
    KVHAUL_RETURN_IF_ERROR(Greet());
    Status status = WarmUp();
    const bool bad_input = IsBadInput(status);
    if (status.ok()) status = ServeRounds();
    if (status.ok()) status = ServeCeiling();
    coordinator_.Leave(status);
    if (bad_input) return status;

    Report report = {
        .json = {{"role", "prefill"}, {"requests", served_}, {"mismatched_bytes", mismatched_}},
        .text = absl::StrCat("Served ", served_, " of ", job_.requests,
                             " requests. The decode side prints the result.\n"),
        .failure = status.message()};
    if (status.ok() && mismatched_ > 0) {
      report.failure = absl::StrCat(mismatched_, " bytes of the prefill pools changed");
    }
    if (!report.failure.empty()) report.json["error"] = report.failure;
    return report;
  }

 private:
  Status Greet() {
    const Json hello = {{"flags", job_.shared_flags}, {"memory", *job_.deployment.prefill.memory}};
    KVHAUL_RETURN_IF_ERROR(
        Within(coordinator_.Meet(step::kHello, hello, job_.greeting_limit()).status(),
               "no decode side came to ", job_.listen.ToString()));
    std::vector<std::string> verdicts = {step::kAgreed};
    for (const auto& [flag, value] : job_.shared_flags) verdicts.push_back(flag);
    KVHAUL_ASSIGN_OR_RETURN(const std::string verdict, coordinator_.MeetAny(verdicts));
    if (verdict == step::kAgreed) return {};
    coordinator_.Linger();
    return Invalid("the sides disagree on ", verdict, ": ", job_.shared_flags.at(verdict),
                   " here, and another on the decode side");
  }

  Status WarmUp() {
    KVHAUL_ASSIGN_OR_RETURN(const Address leader, coordinator_.StartRanks());
    KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(step::kStarted, {{"port", leader.port}}).status());
    return Serve(job_.schedule.warm_up);
  }

  Status ServeRounds() {
    for (const Round& round : job_.schedule.rounds) {
      for (const Round& run : job_.RunsOf(round)) KVHAUL_RETURN_IF_ERROR(Serve(run));
      served_ += std::ssize(round.lengths);
    }
    if (job_.idle.count() == 0) return {};
    KVHAUL_ASSIGN_OR_RETURN(const double percent, coordinator_.IdleRanks());
    return coordinator_.Meet(step::kIdled, {{"cpu_percent", percent}}).status();
  }

  Status Serve(const Round& round) {
    KVHAUL_RETURN_IF_ERROR(coordinator_.OrderAll(Order::kPrepare, round).status());
    KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(step::Filled(round)).status());
    if (job_.has_model()) KVHAUL_RETURN_IF_ERROR(coordinator_.OrderAll(Order::kCompute).status());
    KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(step::Timed(round)).status());
    KVHAUL_ASSIGN_OR_RETURN(const Json outcomes, coordinator_.OrderAll(Order::kReport));
    KVHAUL_ASSIGN_OR_RETURN(const int64_t mismatched, coordinator_.CheckRanks());
    mismatched_ += mismatched;
    const Json message = {{"mismatched_bytes", mismatched},
                          {"outcome", Combine(outcomes.get<std::vector<PrefillOutcome>>())}};
    return coordinator_.Meet(step::Checked(round), message).status();
  }

  Status ServeCeiling() {
    const std::string methods[] = {step::kByCopy, step::kBySockets, step::kByRead};
    KVHAUL_ASSIGN_OR_RETURN(const std::string method, coordinator_.MeetAny(methods));
    coordinator_.StopRanks();
    std::unique_ptr<CeilingServer> server;
    if (method == step::kBySockets) {
      KVHAUL_ASSIGN_OR_RETURN(server, ServeSockets(job_.listen, job_.timeout));
    } else if (method == step::kByRead) {
      KVHAUL_ASSIGN_OR_RETURN(server, ServeReads(job_.listen, job_.round_bytes));
    }
    KVHAUL_RETURN_IF_ERROR(
        coordinator_.Meet(step::kServing, {{"port", server ? server->port() : 0}}).status());
    coordinator_.Linger();
    return {};
  }

  const Job& job_;
  Coordinator coordinator_;
  int64_t served_ = 0;
  int64_t mismatched_ = 0;
};

}  // namespace

Result<Report> RunPrefill(const Job& job, Link link) {
  return PrefillSide(job, std::move(link)).Run();
}

}  // namespace kvhaul::cli
