#include "cli/cancel/cancel.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/bench/clock.h"
#include "cli/bench/median.h"
#include "cli/bench/placement.h"
#include "cli/bench/rank_process.h"
#include "cli/side.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {
namespace {

constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(30);
constexpr int kPageSize = 16;

struct Trials {
  std::vector<double> seconds;  // From each cancel to the end.
  int midway = 0;               // The cancels that came while layers were still missing.
};

// Requests of several chunks each: 1 GiB on a GPU, and 64 MiB on the host.
std::vector<int64_t> LengthsFor(Memory memory) {
  return memory == Memory::kDevice ? std::vector<int64_t>(3, 32768)
                                   : std::vector<int64_t>(16, 2048);
}

Status CancelMidway(const Transfer& receive, int layers, const RankProcess& sender,
                    Trials& trials) {
  KVHAUL_RETURN_IF_ERROR(receive.WaitLayer(0));
  sender.Freeze();
  if (receive.landed_layers() < layers) ++trials.midway;
  const Clock::time_point start = Clock::now();
  receive.Cancel();
  const Status end = receive.Wait();
  const std::chrono::duration<double> taken = Clock::now() - start;
  sender.Thaw();
  trials.seconds.push_back(taken.count());
  if (end.code() == Code::kCancelled) return {};
  return Error(Code::kInternal, "a cancelled receive ended as ", end.ToString());
}

Result<Trials> TimeCancels(Path path, Memory memory) {
  const Round round = {.first_request = 1, .lengths = LengthsFor(memory)};
  const int64_t pages = std::ssize(round.lengths) * round.lengths.front() / kPageSize;
  KVHAUL_ASSIGN_OR_RETURN(const Model model, Model::Load("demo-gqa"));
  KVHAUL_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::ForModel(model, {.page_size = kPageSize, .pages = pages}));
  KVHAUL_ASSIGN_OR_RETURN(const auto sender, RankProcess::Spawn("the sender", kPatience));
  KVHAUL_ASSIGN_OR_RETURN(
      const Json address,
      sender->Ask(Order::kStart, RankSpec{.layout = layout,
                                          .memory = memory,
                                          .gpu = memory == Memory::kHost ? -1 : 0,
                                          .path = path,
                                          .timeout_ms = kPatience.count(),
                                          .endless = true}));
  KVHAUL_RETURN_IF_ERROR(sender->Ask(Order::kPrepare, round).status());

  KVHAUL_ASSIGN_OR_RETURN(Agent agent, Agent::Create({.path = path}));
  KVHAUL_ASSIGN_OR_RETURN(const Pool pool, agent.Allocate(layout, memory));
  KVHAUL_ASSIGN_OR_RETURN(const Peer peer, agent.Connect(address.get<std::string>()));
  Trials trials;
  for (const Selection& selection : Place(layout, round.lengths, /*seed=*/1)) {
    const std::string key = round.KeyOf(round.first_request + std::ssize(trials.seconds));
    KVHAUL_ASSIGN_OR_RETURN(const Transfer receive,
                            agent.Receive(peer, key, pool, selection, {.timeout = kPatience}));
    KVHAUL_RETURN_IF_ERROR(CancelMidway(receive, model.layers, *sender, trials));
  }
  return trials;
}

class CancelCommand : public Command {
 public:
  Usage Describe() override {
    return {"cancel", "Time the cancel of a receive whose sender is frozen", {}, "bench"};
  }

  Result<Report> Run(bool /*interactive*/) override {
    std::vector<Memory> memories = {Memory::kHost};
    if (GpuCount() > 0) memories.push_back(Memory::kDevice);
    Report report = {.json = {{"cases", Json::array()}}};
    std::vector<Row> rows = {{"path", "memory", "median", "longest", "midway"}};
    for (const Memory memory : memories) {
      for (const Path path : {Path::kMapped, Path::kStaged}) {
        const Result<Trials> trials = TimeCancels(path, memory);
        if (!trials.ok()) {
          report.json["error"] = report.failure = trials.status().message();
          return report;
        }
        const std::vector<double>& seconds = trials->seconds;
        const double median = Median(seconds);
        const double longest = std::ranges::max(seconds);
        report.json["cases"].push_back({{"path", NameOf(path)},
                                        {"memory", MemoryName(memory)},
                                        {"p50_ms", 1e3 * median},
                                        {"max_ms", 1e3 * longest},
                                        {"trials", seconds.size()},
                                        {"midway", trials->midway}});
        rows.push_back({std::string(NameOf(path)), std::string(MemoryName(memory)), Seconds(median),
                        Seconds(longest), absl::StrCat(trials->midway, " of ", seconds.size())});
      }
    }
    report.text = Table(rows);
    return report;
  }
};

}  // namespace

std::unique_ptr<Command> NewCancelCommand() { return std::make_unique<CancelCommand>(); }

}  // namespace kvhaul::cli
