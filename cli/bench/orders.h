// What a coordinator and its ranks say to each other, as lines of JSON. Each order is
// {"order": Order, "with": argument}, and is answered by {"result": ...} or {"code", "error"}.
// Empty lines from a rank are heartbeats.

#ifndef KVHAUL_CLI_BENCH_ORDERS_H_
#define KVHAUL_CLI_BENCH_ORDERS_H_

#include <cstdint>
#include <map>
#include <string>

#include "cli/bench/outcome.h"
#include "cli/bench/schedule.h"
#include "cli/deployment.h"
#include "cli/json.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Axis, name, total, begin, size, stride)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plane, layer, buffer, offset, scale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Field, name, dtype, page_stride, slot_stride, axes, planes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenShard, ranks, rank, interleave)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Group, name, state, format, pages, page_size, tokens_per_slot,
                                   window, shard, fields)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, model, layers, last_stage, groups)

namespace cli {

enum class Order : uint8_t {
  kStart,    // With a RankSpec: create the agent and the pool. Gives the agent's address.
  kConnect,  // Decode only, with the address of the prefill leader.
  kPrepare,  // With a Round: place it. Prefill also fills it, and posts the sends.
  kReceive,  // Decode only: the timed part. Gives a RankOutcome.
  kCompute,  // Prefill only, during the timed part: stand in for a model.
  kReport,   // Prefill only, after it. Gives a PrefillOutcome.
  kIdle,     // With milliseconds: do nothing. Gives the CPU used, in percent of a core.
  kCheck,    // Gives the number of wrong and stray bytes.
  kStop,     // Has no answer.
};

struct RankSpec {
  Role role = Role::kPrefill;
  int rank = 0;
  int ranks = 1;
  std::string listen;
  std::string leader;
  Layout layout;
  Memory memory = Memory::kHost;
  int gpu = -1;  // -1 for none.
  Path path = Path::kAuto;
  Checksums checksums = Checksums::kStaged;
  std::string token;
  int64_t timeout_ms = 0;
  int concurrency = 1;
  int64_t prefill_time_ms = 0;
  bool spin = false;  // The prefill time is spent by kernels.
  bool alongside = false;
  bool endless = false;  // Sends never get their attachment, so they end only in an error.
  std::map<std::string, std::string> environment;  // Set where the user has not.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankSpec, role, rank, ranks, listen, leader, layout, memory, gpu,
                                   path, checksums, token, timeout_ms, concurrency, prefill_time_ms,
                                   spin, alongside, endless, environment)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Round, first_request, lengths, purpose)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Receipt, start_ns, end_ns, bytes, code, error, call_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Carrier, path, wire, reason, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankOutcome, receipts, carriers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interval, start_ns, end_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PrefillOutcome, send_call_ns, publish_call_ns, passes,
                                   model_alone_seconds, model_beside_seconds, model_overlap_seconds)

inline constexpr char kRankCommand[] = "bench-rank";

}  // namespace cli
}  // namespace kvhaul

#endif  // KVHAUL_CLI_BENCH_ORDERS_H_
