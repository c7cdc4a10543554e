#include "cli/cancel/cancel.h"

#include <algorithm>
#include <vector>

#include "cli/bench/clock.h"
#include "cli/bench/median.h"
#include "cli/bench/placement.h"
#include "cli/bench/rank_process.h"
#include "cli/side.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {
namespace {

constexpr int kTrials = 16;
constexpr int64_t kTokens = 2048;  // 64 MiB.
constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(30);

// Gives the seconds from the cancel to the end.
Result<double> CancelMidway(const Transfer& receive, const RankProcess& sender) {
  KVHAUL_RETURN_IF_ERROR(receive.WaitLayer(0));
  sender.Freeze();
  const Clock::time_point start = Clock::now();
  receive.Cancel();
  const Status end = receive.Wait();
  const std::chrono::duration<double> taken = Clock::now() - start;
  sender.Thaw();
  if (end.code() == Code::kCancelled) return taken.count();
  return Error(Code::kInternal, "a cancelled receive ended as ", end.ToString());
}

Result<std::vector<double>> TimeCancels(Path path, Memory memory) {
  const Round round = {.first_request = 1, .lengths = std::vector<int64_t>(kTrials, kTokens)};
  KVHAUL_ASSIGN_OR_RETURN(const Model model, Model::Load("demo-gqa"));
  KVHAUL_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::ForModel(model, {.page_size = 16, .pages = kTrials * kTokens / 16}));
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
  std::vector<double> seconds;
  for (const Selection& selection : Place(layout, round.lengths, /*seed=*/1)) {
    const std::string key = round.KeyOf(round.first_request + std::ssize(seconds));
    KVHAUL_ASSIGN_OR_RETURN(const Transfer receive,
                            agent.Receive(peer, key, pool, selection, {.timeout = kPatience}));
    KVHAUL_ASSIGN_OR_RETURN(const double taken, CancelMidway(receive, *sender));
    seconds.push_back(taken);
  }
  return seconds;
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
    std::vector<Row> rows = {{"path", "memory", "median", "longest"}};
    for (const Memory memory : memories) {
      for (const Path path : {Path::kMapped, Path::kStaged}) {
        KVHAUL_ASSIGN_OR_RETURN(const std::vector<double> seconds, TimeCancels(path, memory));
        const double median = Median(seconds);
        const double longest = std::ranges::max(seconds);
        report.json["cases"].push_back({{"path", NameOf(path)},
                                        {"memory", MemoryName(memory)},
                                        {"p50_ms", 1e3 * median},
                                        {"max_ms", 1e3 * longest}});
        rows.push_back({std::string(NameOf(path)), std::string(MemoryName(memory)), Seconds(median),
                        Seconds(longest)});
      }
    }
    report.text = Table(rows);
    return report;
  }
};

}  // namespace

std::unique_ptr<Command> NewCancelCommand() { return std::make_unique<CancelCommand>(); }

}  // namespace kvhaul::cli
