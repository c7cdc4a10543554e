#include "cli/park/park.h"

#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "cli/bench/ceiling.h"
#include "cli/bench/clock.h"
#include "cli/bench/host_view.h"
#include "cli/bench/median.h"
#include "cli/bench/placement.h"
#include "cli/park/agent_process.h"
#include "cli/side.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {
namespace {

constexpr char kModel[] = "demo-gqa";
constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(30);
constexpr int kPageSize = 16;
constexpr int kTrials = 5;

struct Outcome {
  int64_t bytes = 0;  // Of one request.
  std::vector<double> park_seconds;
  std::vector<double> fetch_seconds;
  int64_t mismatched_bytes = 0;
};

Status Time(const auto& start, std::vector<double>& seconds) {
  const int64_t before = NowNs();
  KVHAUL_ASSIGN_OR_RETURN(const Transfer transfer, start());
  KVHAUL_RETURN_IF_ERROR(transfer.Wait());
  seconds.push_back((NowNs() - before) / 1e9);
  return {};
}

// Parks requests from shuffled pages, and fetches each back into other ones.
class Engine {
 public:
  Engine(Agent& agent, const Pool& pool, Peer store)
      : agent_(agent),
        pool_(pool),
        store_(std::move(store)),
        view_(pool),
        checker_(pool.layout(), view_.buffers(), Checker::Background::kSource,
                 std::thread::hardware_concurrency()) {}

  Status RoundTrip(int64_t request, int64_t tokens, Outcome& outcome) {
    const std::string key = absl::StrCat("request-", request);
    const Selection from = Place(pool_.layout(), {&tokens, 1}, 2 * request).front();
    const Selection to = Place(pool_.layout(), {&tokens, 1}, 2 * request + 1).front();
    checker_.Fill(request, from);
    KVHAUL_RETURN_IF_ERROR(view_.Upload());
    KVHAUL_RETURN_IF_ERROR(
        Time([&] { return agent_.Park(store_, key, pool_, from, {.timeout = kPatience}); },
             outcome.park_seconds));
    KVHAUL_RETURN_IF_ERROR(Check(request, from, outcome));
    KVHAUL_RETURN_IF_ERROR(view_.Upload());
    KVHAUL_RETURN_IF_ERROR(
        Time([&] { return agent_.Receive(store_, key, pool_, to, {.timeout = kPatience}); },
             outcome.fetch_seconds));
    KVHAUL_RETURN_IF_ERROR(agent_.Release(store_, key));
    return Check(request, to, outcome);
  }

 private:
  Status Check(int64_t request, const Selection& selection, Outcome& outcome) {
    KVHAUL_RETURN_IF_ERROR(view_.Download());
    outcome.mismatched_bytes += checker_.VerifyAndErase(request, selection);
    outcome.mismatched_bytes += checker_.SweepStrays();
    return {};
  }

  Agent& agent_;
  const Pool& pool_;
  Peer store_;
  HostView view_;
  Checker checker_;
};

Result<Outcome> TimeRoundTrips(Memory memory) {
  const int64_t tokens = memory == Memory::kDevice ? 32768 : 2048;  // 1 GiB, or 64 MiB.
  KVHAUL_ASSIGN_OR_RETURN(const Model model, Model::Load(kModel));
  KVHAUL_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::ForModel(model, {.page_size = kPageSize, .pages = tokens / kPageSize + 4}));
  Outcome outcome = {.bytes = layout.RequestBytes(tokens)};
  KVHAUL_ASSIGN_OR_RETURN(const auto node_agent, AgentProcess::Start(kModel, 2 * outcome.bytes));
  KVHAUL_ASSIGN_OR_RETURN(Agent agent, Agent::Create());
  KVHAUL_ASSIGN_OR_RETURN(const Pool pool, agent.Allocate(layout, memory));
  KVHAUL_ASSIGN_OR_RETURN(const Peer store, agent.Connect(node_agent->address()));
  Engine engine(agent, pool, store);
  Outcome warm_up;
  KVHAUL_RETURN_IF_ERROR(engine.RoundTrip(0, tokens, warm_up));
  outcome.mismatched_bytes = warm_up.mismatched_bytes;
  for (int request = 1; request <= kTrials; ++request)
    KVHAUL_RETURN_IF_ERROR(engine.RoundTrip(request, tokens, outcome));
  return outcome;
}

Result<Report> Measure() {
  const Memory memory = GpuCount() > 0 ? Memory::kDevice : Memory::kHost;
  KVHAUL_ASSIGN_OR_RETURN(const Outcome outcome, TimeRoundTrips(memory));
  Report report = {.json = {{"memory", MemoryName(memory)},
                            {"bytes", outcome.bytes},
                            {"mismatched_bytes", outcome.mismatched_bytes}}};
  std::vector<Row> rows = {{Bytes(outcome.bytes), "GB/s", "ceiling"}};
  for (const bool parks : {true, false}) {
    KVHAUL_ASSIGN_OR_RETURN(const Ceiling ceiling, parks ? MeasureCopy(memory, Memory::kHost)
                                                         : MeasureCopy(Memory::kHost, memory));
    const double speed =
        outcome.bytes / 1e9 / Median(parks ? outcome.park_seconds : outcome.fetch_seconds);
    const char* name = parks ? "park" : "fetch";
    report.json[name] = {{"gb_per_s", speed}, {"ceiling_gb_per_s", ceiling.gb_per_s}};
    rows.push_back({name, absl::StrFormat("%.1f", speed),
                    absl::StrFormat("%.1f (%s)", ceiling.gb_per_s, ceiling.medium)});
  }
  report.text = Table(rows);
  if (outcome.mismatched_bytes != 0) {
    report.json["error"] = report.failure =
        absl::StrCat(outcome.mismatched_bytes, " bytes were wrong or stray");
  }
  return report;
}

class ParkCommand : public Command {
 public:
  Usage Describe() override {
    return {"park", "Time parking a request in a node agent, and fetching it back", {}, "bench"};
  }

  Result<Report> Run(bool /*interactive*/) override {
    Result<Report> report = Measure();
    if (report.ok()) return report;
    return Report{.json = {{"error", report.status().message()}},
                  .failure = report.status().message()};
  }
};

}  // namespace

std::unique_ptr<Command> NewParkCommand() { return std::make_unique<ParkCommand>(); }

}  // namespace kvhaul::cli
