#include "examples/cluster/router.h"

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <deque>
#include <iostream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "examples/cluster/messages.h"

namespace replay {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

// The same lane on all ranks of an instance.
struct Lane {
  std::string instance;
  std::vector<kvhaul::Event> asking;  // It is free when every rank is.
  Report report;                      // Their sum.
  std::optional<Job> job;
  std::optional<Clock::time_point> due;
};

// Prefill or decode.
struct Stage {
  std::deque<Job> jobs;
  std::deque<Lane*> free;
  std::vector<double> ms;
};

void PrintPercentiles(std::string_view name, std::vector<double> ms) {
  if (ms.empty()) return;
  std::ranges::sort(ms);
  const auto at = [&](size_t percent) { return ms[(ms.size() * percent + 99) / 100 - 1]; };
  absl::PrintF("%-18s%9.1f%9.1f%9.1f\n", name, at(50), at(90), at(99));
}

class Router {
 public:
  Router(kvhaul::Agent& agent, const std::vector<Request>& trace, const RouterOptions& options)
      : agent_(agent), trace_(trace), options_(options) {}

  void Run() {
    while (std::ssize(prefill_.free) + std::ssize(decode_.free) < options_.instances * kLanes) {
      if (!Step()) return;
    }
    start_ = Clock::now();
    for (size_t arrived = 0; served_.size() < trace_.size();) {
      if (served_.size() == arrived) progress_ = Clock::now();
      for (; arrived < trace_.size() && start_ + trace_[arrived].arrival <= Clock::now();
           ++arrived) {
        if (arrived == trace_.size() / 2) Kill();
        Enqueue(arrived);
      }
      Dispatch(prefill_);
      Dispatch(decode_);
      if (!Step()) return;
    }
  }

  bool Summarize() const {
    absl::PrintF("%d of %d requests served, %d prefilled again, %d wrong bytes\n", served_.size(),
                 trace_.size(), again_.size(), wrong_bytes_);
    if (served_.empty()) return false;
    absl::PrintF("%.1f MB fetched over %s\n", bytes_ / 1e6, absl::StrJoin(wires_, ", "));
    absl::PrintF("Jobs done: %s\n", absl::StrJoin(done_, ", ", absl::PairFormatter(" ")));
    absl::PrintF("%-18s%9s%9s%9s\n", "Latency, ms", "p50", "p90", "p99");
    PrintPercentiles("park", prefill_.ms);
    PrintPercentiles("fetch", decode_.ms);
    PrintPercentiles("arrival to served", total_ms_);
    return served_.size() == trace_.size() && wrong_bytes_ == 0;
  }

 private:
  // Takes in what has happened. Returns false when it is time to give up.
  bool Step() {
    pollfd events = {.fd = agent_.completion_fd(), .events = POLLIN, .revents = 0};
    poll(&events, 1, /*timeout=*/1);
    for (const kvhaul::Event& event : agent_.DrainEvents()) {
      if (event.kind != kvhaul::Event::Kind::kQuestion) continue;
      const auto report = Decode<Report>(event.question);
      if (report.fatal) {
        std::cerr << "Giving up: " << event.instance << ": " << report.error << '\n';
        return false;
      }
      OnReport(event, report);
    }
    for (auto& [name, lane] : lanes_) {
      if (lane.due && *lane.due < Clock::now()) Retry(lane, "overdue");
    }
    if (Clock::now() - progress_ < Milliseconds(options_.give_up_ms)) return true;
    std::cerr << "Giving up: " << lanes_.size() << " of " << options_.instances * kLanes
              << " lanes came, and nothing was served in " << options_.give_up_ms << " ms\n";
    return false;
  }

  void Kill() const {
    for (const int pid : options_.kill) {
      if (kill(pid, SIGKILL) == 0) std::cerr << "Halfway: killed process " << pid << '\n';
    }
  }

  void Enqueue(int request) {
    prefill_.jobs.push_back({.request = request,
                             .tokens = trace_[request].tokens,
                             .key = absl::StrCat("replay-", run_, "-", ++tries_)});
  }

  void Retry(Lane& lane, std::string_view why) {
    if (!std::exchange(lane.due, std::nullopt) || served_.contains(lane.job->request)) return;
    std::cerr << "Request " << lane.job->request << " on " << lane.instance << ": " << why << '\n';
    again_.insert(lane.job->request);
    Enqueue(lane.job->request);
  }

  void Dispatch(Stage& stage) {
    for (; !stage.jobs.empty() && !stage.free.empty(); stage.jobs.pop_front()) {
      Job& job = stage.jobs.front();
      if (&stage == &prefill_ && served_.contains(job.request)) continue;
      Lane& lane = *stage.free.front();
      stage.free.pop_front();
      if (&stage == &prefill_) job.store = lane.report.store;
      lane.job = job;
      lane.due = Clock::now() + std::chrono::milliseconds(options_.overdue_ms);
      lane.report = {};
      for (const kvhaul::Event& rank : std::exchange(lane.asking, {})) {
        const kvhaul::Status status = agent_.Answer(rank, {}, Encode(job));
        if (!status.ok()) Retry(lane, status.ToString());
      }
    }
  }

  void OnReport(const kvhaul::Event& event, const Report& report) {
    Lane& lane = lanes_[{event.instance, report.lane}];
    lane.instance = event.instance;
    lane.asking.push_back(event);
    lane.report.store = report.store;
    lane.report.ms = std::max(lane.report.ms, report.ms);
    if (!report.error.empty()) lane.report.error = report.error;
    wrong_bytes_ += report.wrong_bytes;
    if (!report.wire.empty()) {
      wires_.insert(report.wire);
      bytes_ += report.bytes;
    }
    if (std::ssize(lane.asking) < report.ranks) return;
    Stage& stage = report.store.empty() ? decode_ : prefill_;
    stage.free.push_back(&lane);
    if (lane.job) Finish(lane, stage);
  }

  // An overdue job still counts, if it gets there first.
  void Finish(Lane& lane, Stage& stage) {
    if (!lane.report.error.empty()) return Retry(lane, lane.report.error);
    lane.due.reset();
    ++done_[lane.instance];
    stage.ms.push_back(lane.report.ms);
    if (&stage == &prefill_) {
      decode_.jobs.push_back(*lane.job);
    } else if (served_.insert(lane.job->request).second) {
      progress_ = Clock::now();
      total_ms_.push_back(
          Milliseconds(progress_ - start_ - trace_[lane.job->request].arrival).count());
    }
  }

  kvhaul::Agent& agent_;
  const std::vector<Request>& trace_;
  const RouterOptions& options_;
  // Node agents may outlive a run, and keys must not repeat.
  const int64_t run_ = std::chrono::system_clock::now().time_since_epoch().count();
  int64_t tries_ = 0;
  Clock::time_point start_;
  Clock::time_point progress_ = Clock::now();
  std::map<std::pair<std::string, int>, Lane> lanes_;
  Stage prefill_;
  Stage decode_;

  std::set<int> served_;
  std::set<int> again_;
  std::map<std::string, int> done_;
  std::set<std::string> wires_;
  std::vector<double> total_ms_;
  int64_t bytes_ = 0;
  int64_t wrong_bytes_ = 0;
};

}  // namespace

bool RunRouter(kvhaul::Agent& agent, const std::vector<Request>& trace,
               const RouterOptions& options) {
  Router router(agent, trace, options);
  router.Run();
  return router.Summarize();
}

}  // namespace replay
