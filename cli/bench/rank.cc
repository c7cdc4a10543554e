#include "cli/bench/rank.h"

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <string_view>
#include <thread>
#include <utility>

#include "base/status_macros.h"
#include "cli/bench/clock.h"
#include "cli/bench/cuda_status.h"
#include "cli/bench/median.h"
#include "cli/bench/placement.h"
#include "cli/text.h"

namespace kvhaul::cli {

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
                                                      .token = spec.token,
                                                      .path = spec.path,
                                                      .checksums = spec.checksums}));
  Result<Pool> pool = agent.Allocate(spec.layout, spec.memory);
  if (!pool.ok()) {
    return Error(Code::kResourceExhausted, "cannot allocate ", Bytes(spec.layout.PoolBytes()),
                 " of ", MemoryName(spec.memory), " memory: ", pool.status().message());
  }
  auto rank = std::make_unique<Rank>(std::move(spec), std::move(agent), *std::move(pool));
  if (rank->sends()) KVHAUL_RETURN_IF_ERROR(rank->StartModel());
  return rank;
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

Status Rank::StartModel() {
  if (spec_.prefill_time_ms > 0) {
    const std::chrono::milliseconds time(spec_.prefill_time_ms);
    KVHAUL_ASSIGN_OR_RETURN(forward_pass_, ForwardPass::Create(agent_, pool_, time, spec_.spin));
  }
  if (spec_.alongside) {
    KVHAUL_ASSIGN_OR_RETURN(products_, Products::Create());
  }
  return {};
}

Status Rank::Prepare(const Round& round) {
  const uint64_t seed = (round.first_request * spec_.ranks + spec_.rank) * 2 + (sends() ? 0 : 1);
  purpose_ = round.purpose;
  prefill_outcome_ = {};
  requests_.clear();
  for (Selection& selection : Place(pool_.layout(), round.lengths, seed)) {
    const int64_t id = round.first_request + std::ssize(requests_);
    requests_.push_back({id, round.KeyOf(id), std::move(selection)});
  }
  if (!sends()) return view_.Upload();

  for (const Request& request : requests_) checker_.Fill(request.id, request.selection);
  KVHAUL_RETURN_IF_ERROR(view_.Upload());
  if (products_ && purpose_ == Purpose::kMeasured) {
    KVHAUL_RETURN_IF_ERROR(products_->SizeTo(baseline_seconds_));
    KVHAUL_ASSIGN_OR_RETURN(prefill_outcome_.model_alone_seconds, products_->Run());
  }
  return PostSends();
}

Status Rank::PostSends() {
  // Offers wait their turn, however long the round: it is the receives that time out.
  const SendOptions options = {
      .streamed = streamed(), .late_attachment = spec_.endless, .timeout = std::chrono::years(1)};
  for (Request& request : requests_) {
    const Selection length_alone = {.tokens = request.selection.tokens};
    const Selection& selection = streamed() ? length_alone : request.selection;
    request.sent_ns = NowNs();
    KVHAUL_ASSIGN_OR_RETURN(request.transfer, agent_.Send(request.key, pool_, selection, options));
    prefill_outcome_.send_call_ns.push_back(NowNs() - request.sent_ns);
  }
  return {};
}

Status Rank::Compute() {
  if (streamed()) return PublishAll();
  return products_ ? MultiplyAlongside() : Status();
}

// A receiver that never comes is for the decode side to report.
void Rank::AwaitReceiver(const Request& request) const {
  const Clock::time_point deadline = Clock::now() + timeout();
  const Transfer& send = *request.transfer;
  while (!send.receiver_prefix() && !send.Poll() && Clock::now() < deadline) {
    std::this_thread::yield();
  }
}

Status Rank::PublishAll() {
  AwaitReceiver(requests_.back());
  std::vector<int64_t> call_ns;
  for (const Request& request : requests_) {
    KVHAUL_ASSIGN_OR_RETURN(prefill_outcome_.passes.emplace_back(),
                            forward_pass_->Run({*request.transfer, request.selection}, call_ns));
  }
  prefill_outcome_.publish_call_ns.push_back(Median(std::move(call_ns)));
  return {};
}

Status Rank::MultiplyAlongside() {
  AwaitReceiver(requests_.front());
  const int64_t start = NowNs();
  if (purpose_ != Purpose::kMeasured) {
    AwaitLastSend();
    baseline_seconds_ = (NowNs() - start) / 1e9;
    return {};
  }
  KVHAUL_ASSIGN_OR_RETURN(const double seconds, products_->Run());
  prefill_outcome_.model_beside_seconds = seconds;
  prefill_outcome_.model_overlap_seconds =
      std::clamp((AwaitLastSend() - start) / 1e9, 0.0, seconds);
  return {};
}

int64_t Rank::AwaitLastSend() const {
  int64_t end_ns = 0;
  for (const Request& request : requests_) {
    if (!request.transfer->WaitFor(timeout())) break;
    end_ns = std::max(end_ns, request.sent_ns + request.transfer->stats().elapsed.count());
  }
  return end_ns;
}

std::vector<Transfer> Rank::AwaitCompletions(const Request& oldest) {
  if (spec_.concurrency == 1) {
    std::ignore = oldest.transfer->Wait();
    return {*oldest.transfer};
  }
  pollfd completions = {.fd = agent_.completion_fd(), .events = POLLIN};
  poll(&completions, 1, /*timeout=*/-1);
  return agent_.Drain();
}

std::vector<Receipt> Rank::ReceiveAll() {
  size_t window = spec_.concurrency;
  ReceiveOptions options = {.timeout = timeout()};
  if (streamed()) {
    window = requests_.size();  // Each is waiting before its prefill starts.
    options.timeout += std::chrono::milliseconds(spec_.prefill_time_ms) * std::ssize(requests_);
  } else if (spec_.prefill_time_ms > 0) {
    window = 1;  // The baseline is the time of one request alone.
  }

  std::vector<Receipt> receipts(requests_.size());
  std::map<std::string_view, Receipt*> in_flight;
  const auto end = [](Receipt& receipt, const Status& status) {
    receipt.end_ns = NowNs();
    receipt.code = status.code();
    receipt.error = status.message();
  };

  size_t next = 0;
  size_t oldest = 0;
  while (true) {
    for (; next < requests_.size() && in_flight.size() < window; ++next) {
      Request& request = requests_[next];
      Receipt& receipt = receipts[next];
      receipt.start_ns = NowNs();
      Result<Transfer> transfer =
          agent_.Receive(*peer_, request.key, pool_, request.selection, options);
      receipt.call_ns = NowNs() - receipt.start_ns;
      if (transfer.ok()) {
        request.transfer = *std::move(transfer);
        in_flight[request.key] = &receipt;
      } else {
        end(receipt, transfer.status());
      }
    }
    if (in_flight.empty()) return receipts;

    while (receipts[oldest].end_ns != 0) ++oldest;
    for (const Transfer& transfer : AwaitCompletions(requests_[oldest])) {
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
