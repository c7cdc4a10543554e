#include "cli/bench/tally.h"

#include <algorithm>
#include <utility>

namespace kvhaul::cli {
namespace {

// From the first start to the last end, with all the bytes and the first error.
void Merge(const Receipt& part, Receipt* whole) {
  whole->start_ns = std::min(whole->start_ns, part.start_ns);
  whole->end_ns = std::max(whole->end_ns, part.end_ns);
  whole->bytes += part.bytes;
  if (whole->code != Code::kOk) return;
  whole->code = part.code;
  whole->error = part.error;
}

Receipt OnAllRanks(std::span<const RankOutcome> ranks, size_t request) {
  Receipt whole = ranks.front().receipts[request];
  for (const RankOutcome& rank : ranks.subspan(1)) Merge(rank.receipts[request], &whole);
  return whole;
}

void Append(const std::vector<int64_t>& samples, std::vector<int64_t>* all) {
  all->insert(all->end(), samples.begin(), samples.end());
}

}  // namespace

PrefillOutcome Combine(std::span<const PrefillOutcome> ranks) {
  PrefillOutcome all = {.passes = ranks.front().passes};
  for (const PrefillOutcome& rank : ranks) {
    Append(rank.send_call_ns, &all.send_call_ns);
    Append(rank.publish_call_ns, &all.publish_call_ns);
    for (size_t i = 0; i < all.passes.size(); ++i) {
      all.passes[i] = {std::min(all.passes[i].start_ns, rank.passes[i].start_ns),
                       std::max(all.passes[i].end_ns, rank.passes[i].end_ns)};
    }
    all.model_alone_seconds += rank.model_alone_seconds / ranks.size();
    all.model_beside_seconds += rank.model_beside_seconds / ranks.size();
    all.model_overlap_seconds += rank.model_overlap_seconds / ranks.size();
  }
  return all;
}

void Tally::AddBaseline(std::span<const RankOutcome> ranks) {
  for (size_t i = 0; i < ranks.front().receipts.size(); ++i) {
    const Receipt request = OnAllRanks(ranks, i);
    baseline_ns_.push_back(request.end_ns - request.start_ns);
  }
}

void Tally::AddRound(std::span<const RankOutcome> ranks, const PrefillOutcome& prefill) {
  Receipt round = ranks.front().receipts.front();
  for (size_t i = 0; i < ranks.front().receipts.size(); ++i) {
    Receipt request = OnAllRanks(ranks, i);
    Merge(request, &round);
    if (request.code == Code::kOk) {
      bytes_ += request.bytes;
      if (!prefill.passes.empty()) {
        request.start_ns = prefill.passes[i].start_ns;  // Until then it only waited its turn.
        // A receive waits neither for a layer with no cache nor for a replica that it does not use.
        exposed_ns_.push_back(std::max<int64_t>(request.end_ns - prefill.passes[i].end_ns, 0));
      }
      latencies_ns_.push_back(request.end_ns - request.start_ns);
    } else if (failed_++ == 0) {
      error_ = request.error;
    }
  }
  timed_ns_ += round.end_ns - round.start_ns;
  for (const RankOutcome& rank : ranks) {
    for (const Carrier& carrier : rank.carriers) AddCarrier(carrier, &carriers_);
    for (const Receipt& receipt : rank.receipts) receive_call_ns_.push_back(receipt.call_ns);
  }
  Append(prefill.send_call_ns, &send_call_ns_);
  Append(prefill.publish_call_ns, &publish_call_ns_);
  model_alone_seconds_ += prefill.model_alone_seconds;
  model_beside_seconds_ += prefill.model_beside_seconds;
  model_overlap_seconds_ += prefill.model_overlap_seconds;
}

void Tally::Abandon(int64_t requests, std::string cause) {
  failed_ = requests - std::ssize(latencies_ns_);
  error_ = std::move(cause);
}

double Tally::LatencyMs(int percentile) const {
  if (latencies_ns_.empty()) return 0;
  std::vector<int64_t> latencies = latencies_ns_;
  const auto nth = latencies.begin() + (std::ssize(latencies) * percentile + 99) / 100 - 1;
  std::ranges::nth_element(latencies, nth);
  return *nth / 1e6;
}

Carrier Tally::main_carrier() const {
  return carriers_.empty() ? Carrier() : std::ranges::max(carriers_, {}, &Carrier::bytes);
}

}  // namespace kvhaul::cli
