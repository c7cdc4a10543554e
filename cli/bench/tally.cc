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

}  // namespace

void Tally::AddRound(std::span<const RankOutcome> ranks) {
  Receipt round = ranks.front().receipts.front();
  for (size_t i = 0; i < ranks.front().receipts.size(); ++i) {
    Receipt request = ranks.front().receipts[i];
    for (const RankOutcome& rank : ranks.subspan(1)) Merge(rank.receipts[i], &request);
    Merge(request, &round);
    if (request.code == Code::kOk) {
      bytes_ += request.bytes;
      latencies_ns_.push_back(request.end_ns - request.start_ns);
    } else if (failed_++ == 0) {
      error_ = request.error;
    }
  }
  timed_ns_ += round.end_ns - round.start_ns;
  for (const RankOutcome& rank : ranks) {
    for (const Carrier& carrier : rank.carriers) AddCarrier(carrier, &carriers_);
  }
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
