// What ranks report of a round.

#ifndef KVHAUL_CLI_BENCH_OUTCOME_H_
#define KVHAUL_CLI_BENCH_OUTCOME_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kvhaul/status.h"
#include "kvhaul/transfer.h"

namespace kvhaul::cli {

// One request on one rank. Times are of the steady clock, which a machine's processes share.
struct Receipt {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t bytes = 0;
  Code code = Code::kOk;
  std::string error;
  int64_t call_ns = 0;  // For which Receive held its caller.
};

// The bytes that came by one path over one wire.
struct Carrier {
  Path path = Path::kAuto;
  std::string wire;
  std::string reason;
  int64_t bytes = 0;
};

inline void AddCarrier(const Carrier& carrier, std::vector<Carrier>* totals) {
  for (Carrier& total : *totals) {
    if (total.path == carrier.path && total.wire == carrier.wire) {
      total.bytes += carrier.bytes;
      return;
    }
  }
  totals->push_back(carrier);
}

struct RankOutcome {
  std::vector<Receipt> receipts;  // In the order of the round's requests.
  std::vector<Carrier> carriers;
};

struct Interval {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// Of one prefill rank, or of all.
struct PrefillOutcome {
  std::vector<int64_t> send_call_ns;
  std::vector<int64_t> publish_call_ns;  // The median of each rank.
  std::vector<Interval> passes;          // With --prefill-time, one for each request.
  double model_alone_seconds = 0;
  double model_beside_seconds = 0;
  double model_overlap_seconds = 0;  // The part of that before the last send ended.
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_OUTCOME_H_
