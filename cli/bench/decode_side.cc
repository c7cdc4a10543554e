#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cli/bench/ceiling.h"
#include "cli/bench/coordinator.h"
#include "cli/bench/progress_bar.h"
#include "cli/bench/sides.h"
#include "cli/bench/steps.h"
#include "cli/bench/summary.h"
#include "cli/bench/tally.h"

namespace kvhaul::cli {
namespace {

Status FirstError(const std::vector<RankOutcome>& outcomes) {
  for (const RankOutcome& outcome : outcomes) {
    for (const Receipt& receipt : outcome.receipts) {
      if (receipt.code != Code::kOk) return {receipt.code, receipt.error};
    }
  }
  return {};
}

class DecodeSide {
 public:
  DecodeSide(const Job& job, Link link, Address peer)
      : job_(job), peer_(std::move(peer)), coordinator_(job, Role::kDecode, std::move(link)) {}

  Result<Report> Run() {
    Status status = Greet();
    const bool greeted = status.ok();
    if (greeted) status = WarmUp();
    if (!greeted || IsBadInput(status)) {
      coordinator_.Leave(status);
      return status;
    }
    if (status.ok()) status = ReceiveRounds();

    std::optional<Ceiling> ceiling;
    if (!status.ok()) {
      tally_.Abandon(job_.requests, status.message());
    } else if (const Result<Ceiling> measured = MeasureCeiling(); measured.ok()) {
      ceiling = *measured;
    } else {
      std::cerr << "kvhaul: no ceiling: " << measured.status().message() << '\n';
    }
    coordinator_.Leave({});
    return Summarize(job_, prefill_memory_, tally_, ceiling);
  }

 private:
  // What prefill has to say at a step.
  Result<Json> Hear(std::string_view step) {
    KVHAUL_ASSIGN_OR_RETURN(const Transfer transfer, coordinator_.Meet(step));
    return Json::parse(transfer.attachment());
  }

  Status Greet() {
    const Result<Transfer> greeting = coordinator_.Meet(step::kHello, {}, job_.greeting_limit());
    KVHAUL_RETURN_IF_ERROR(Within(greeting.status(),
                                  "no prefill side of this version of bench is free at ",
                                  peer_.ToString()));
    link_wire_ = greeting->stats().paths.at(0).wire;
    const Json hello = Json::parse(greeting->attachment());
    prefill_memory_ = hello.at("memory").get<Memory>();
    for (const auto& [flag, ours] : job_.shared_flags) {
      const auto theirs = hello.at("flags").at(flag).get<std::string>();
      if (theirs == ours) continue;
      KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(flag).status());
      return Invalid("the sides disagree on ", flag, ": ", theirs, " on the prefill side, and ",
                     ours, " here");
    }
    return coordinator_.Meet(step::kAgreed).status();
  }

  // Opens the links, and so shows whether a forced path is available.
  Status WarmUp() {
    KVHAUL_RETURN_IF_ERROR(coordinator_.StartRanks().status());
    KVHAUL_ASSIGN_OR_RETURN(const Json started, Hear(step::kStarted));
    const Address leader = peer_.WithPort(started.at("port").get<int>());
    KVHAUL_RETURN_IF_ERROR(coordinator_.OrderAll(Order::kConnect, leader.ToString()).status());
    return RunRound(job_.schedule.warm_up);
  }

  Status ReceiveRounds() {
    const ProgressBar bar(job_.requests, job_.progress, "requests");
    for (const Round& round : job_.schedule.rounds) {
      bar.Show(tally_.requests());
      for (const Round& run : job_.RunsOf(round)) KVHAUL_RETURN_IF_ERROR(RunRound(run));
    }
    if (job_.idle.count() == 0) return {};
    KVHAUL_ASSIGN_OR_RETURN(const double percent, coordinator_.IdleRanks());
    KVHAUL_ASSIGN_OR_RETURN(const Json prefill, Hear(step::kIdled));
    tally_.set_idle_cpu_percent(std::max(percent, prefill.at("cpu_percent").get<double>()));
    return {};
  }

  Status RunRound(const Round& round) {
    KVHAUL_ASSIGN_OR_RETURN(const auto outcomes, Receive(round));
    if (round.purpose != Purpose::kMeasured) {
      KVHAUL_RETURN_IF_ERROR(Within(FirstError(outcomes), "warm-up"));
    }
    KVHAUL_ASSIGN_OR_RETURN(const PrefillOutcome prefill, Check(round));
    if (round.purpose == Purpose::kBaseline) tally_.AddBaseline(outcomes);
    if (round.purpose == Purpose::kMeasured) tally_.AddRound(outcomes, prefill);
    return {};
  }

  Result<std::vector<RankOutcome>> Receive(const Round& round) {
    KVHAUL_RETURN_IF_ERROR(coordinator_.OrderAll(Order::kPrepare, round).status());
    KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(step::Filled(round)).status());
    KVHAUL_ASSIGN_OR_RETURN(const Json outcomes, coordinator_.OrderAll(Order::kReceive));
    return outcomes.get<std::vector<RankOutcome>>();
  }

  Result<PrefillOutcome> Check(const Round& round) {
    KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(step::Timed(round)).status());
    KVHAUL_ASSIGN_OR_RETURN(const int64_t mismatched, coordinator_.CheckRanks());
    tally_.AddMismatched(mismatched);
    KVHAUL_ASSIGN_OR_RETURN(const Json prefill, Hear(step::Checked(round)));
    tally_.AddMismatched(prefill.at("mismatched_bytes").get<int64_t>());
    return prefill.at("outcome").get<PrefillOutcome>();
  }

  // The ranks stop first, so that this has their memory and their cores.
  Result<Ceiling> MeasureCeiling() {
    coordinator_.StopRanks();
    std::string wire = tally_.main_carrier().wire;
    if (wire == "nccl") wire = link_wire_;
    const char* method = step::kByCopy;
    if (wire == "tcp") method = step::kBySockets;
    if (wire == "rdma") method = step::kByRead;
    KVHAUL_RETURN_IF_ERROR(coordinator_.Meet(method).status());
    KVHAUL_ASSIGN_OR_RETURN(const Json serving, Hear(step::kServing));

    const Address server = peer_.WithPort(serving.at("port").get<int>());
    if (wire == "tcp") return MeasureSockets(server, job_.timeout);
    if (wire == "rdma") return MeasureReads(job_.listen, server, job_.round_bytes, job_.timeout);
    if (wire.empty()) return Error(Code::kUnavailable, "no bytes arrived");
    return MeasureCopy(prefill_memory_, *job_.deployment.decode.memory);
  }

  const Job& job_;
  Address peer_;
  Coordinator coordinator_;
  Memory prefill_memory_ = Memory::kHost;
  std::string link_wire_;  // Between the coordinators.
  Tally tally_;
};

}  // namespace

Result<Report> RunDecode(const Job& job, Link link, const Address& peer) {
  return DecodeSide(job, std::move(link), peer).Run();
}

}  // namespace kvhaul::cli
