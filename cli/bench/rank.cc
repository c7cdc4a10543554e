#include "cli/bench/rank.h"

#include <poll.h>

#include <chrono>
#include <cstdlib>
#include <map>
#include <utility>

#include "base/status_macros.h"
#include "cli/bench/cuda_status.h"
#include "cli/bench/placement.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

using Clock = std::chrono::steady_clock;

int64_t NowNs() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

std::string KeyOf(int64_t request) { return absl::StrCat("request-", request); }

}  // namespace

Result<std::unique_ptr<Rank>> Rank::Start(RankSpec spec) {
  for (const auto& [name, value] : spec.environment) {
    setenv(name.c_str(), value.c_str(), /*replace=*/0);
  }
  if (spec.gpu >= 0) {
    KVHAUL_RETURN_IF_ERROR(CudaStatus(cudaSetDevice(spec.gpu), absl::StrCat("GPU ", spec.gpu)));
  }
  KVHAUL_ASSIGN_OR_RETURN(Agent agent, Agent::Create({.instance = std::string(RoleName(spec.role)),
                                                      .rank = spec.rank,
                                                      .ranks = spec.ranks,
                                                      .leader = spec.leader,
                                                      .listen = spec.listen,
                                                      .path = spec.path}));
  Result<Pool> pool = agent.Allocate(spec.layout, spec.memory);
  if (!pool.ok()) {
    return Error(Code::kResourceExhausted, "cannot allocate ", Bytes(spec.layout.PoolBytes()),
                 " of ", MemoryName(spec.memory), " memory: ", pool.status().message());
  }
  return std::make_unique<Rank>(std::move(spec), std::move(agent), *std::move(pool));
}

Rank::Rank(RankSpec spec, Agent agent, Pool pool)
    : spec_(std::move(spec)),
      agent_(std::move(agent)),
      pool_(std::move(pool)),
      view_(pool_),
      checker_(pool_.layout(), view_.buffers(),
               sends() ? Checker::Background::kSource : Checker::Background::kDestination) {}

Status Rank::Connect(const std::string& leader) {
  KVHAUL_ASSIGN_OR_RETURN(peer_, agent_.Connect(leader, {.timeout = timeout()}));
  return peer_->Wait();
}

Status Rank::Prepare(const Round& round) {
  const uint64_t seed = (round.first_request * spec_.ranks + spec_.rank) * 2 + (sends() ? 0 : 1);
  requests_.clear();
  for (Selection& selection : Place(pool_.layout(), round.lengths, seed)) {
    requests_.push_back({round.first_request + std::ssize(requests_), std::move(selection)});
  }
  if (!sends()) return view_.Upload();

  for (const Request& request : requests_) checker_.Fill(request.id, request.selection);
  KVHAUL_RETURN_IF_ERROR(view_.Upload());
  for (Request& request : requests_) {
    // Offers wait their turn, however long the round: it is the receives that time out.
    KVHAUL_ASSIGN_OR_RETURN(request.transfer,
                            agent_.Send(KeyOf(request.id), pool_, request.selection,
                                        {.timeout = std::chrono::years(1)}));
  }
  return {};
}

std::vector<Receipt> Rank::ReceiveAll() {
  std::vector<Receipt> receipts(requests_.size());
  std::map<std::string, Receipt*> in_flight;
  const auto end = [](Receipt& receipt, const Status& status) {
    receipt.end_ns = NowNs();
    receipt.code = status.code();
    receipt.error = status.message();
  };

  size_t next = 0;
  while (true) {
    for (; next < requests_.size() && std::ssize(in_flight) < spec_.concurrency; ++next) {
      Request& request = requests_[next];
      const std::string key = KeyOf(request.id);
      receipts[next].start_ns = NowNs();
      Result<Transfer> transfer =
          agent_.Receive(*peer_, key, pool_, request.selection, {.timeout = timeout()});
      if (transfer.ok()) {
        request.transfer = *std::move(transfer);
        in_flight[key] = &receipts[next];
      } else {
        end(receipts[next], transfer.status());
      }
    }
    if (in_flight.empty()) return receipts;

    pollfd completions = {.fd = agent_.completion_fd(), .events = POLLIN};
    poll(&completions, 1, /*timeout=*/-1);
    for (const Transfer& transfer : agent_.Drain()) {
      end(*in_flight.extract(transfer.key()).mapped(), transfer.Wait());
    }
  }
}

RankOutcome Rank::Receive() {
  RankOutcome outcome = {.receipts = ReceiveAll()};
  for (size_t i = 0; i < requests_.size(); ++i) {
    if (outcome.receipts[i].code != Code::kOk) continue;
    const TransferStats stats = requests_[i].transfer->stats();
    outcome.receipts[i].bytes = stats.bytes;
    for (const PathStats& part : stats.paths) {
      AddCarrier({part.path, part.wire, part.reason, part.bytes}, &outcome.carriers);
    }
  }
  return outcome;
}

// All receives have ended by now, but one that never reached us leaves its offer open.
void Rank::FinishSends() {
  const Clock::time_point deadline = Clock::now() + timeout();
  for (const Request& request : requests_) {
    if (!request.transfer->WaitFor(deadline - Clock::now())) request.transfer->Cancel();
  }
  for (const Request& request : requests_) std::ignore = request.transfer->Wait();
}

Result<int64_t> Rank::Check() {
  if (sends()) FinishSends();
  KVHAUL_RETURN_IF_ERROR(view_.Download());
  int64_t mismatched = 0;
  for (const Request& request : requests_) {
    const int64_t wrong = checker_.VerifyAndErase(request.id, request.selection);
    // A failed receive may leave anything in its rows. A source's rows must never change.
    if (sends() || (request.transfer && request.transfer->Wait().ok())) mismatched += wrong;
  }
  return mismatched + checker_.SweepStrays();
}

}  // namespace kvhaul::cli
