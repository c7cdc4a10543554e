#include "tests/soak/player.h"

#include <malloc.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <random>

#include "absl/time/time.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// For a transfer whose other side may have died with it. No other has a deadline to hide behind.
constexpr milliseconds kOrphansTimeout(150);
constexpr int kLongestPauseMicroseconds = 200;

class Player {
 public:
  explicit Player(const Role& role)
      : role_(role),
        agent_(*role.agent.Run()),
        cache_(agent_, role.shape.OfRank(role.agent.rank), role.backing) {}

  const std::string& address() const { return agent_.address(); }

  Report Play(const Turn& turn) {
    round_ = turn.round;
    report_ = {};
    std::seed_seq seed{round_.seed, static_cast<uint64_t>(round_.number), uint64_t{role_.sends},
                       uint64_t{role_.instance}, static_cast<uint64_t>(role_.agent.rank)};
    random_.seed(seed);
    const std::vector<Step> steps = Script();
    const size_t fatal_step = turn.dies ? random_() % steps.size() : steps.size();
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i].cancels ? Cancel(steps[i].move) : Start(steps[i].move);
      if (i >= fatal_step && !steps[i].cancels) kill(getpid(), SIGKILL);
      Collect(microseconds(random_() % kLongestPauseMicroseconds));
    }
    if (turn.dies) kill(getpid(), SIGKILL);

    while (!live_.empty() && Collect(kPatience)) continue;
    if (!live_.empty()) Fault(live_.begin()->first + " is stuck");
    if (const testing::AssertionResult pool = cache_.IsAsExpected(); !pool) Fault(pool.message());
    report_.usage = Usage::OfThisProcess();
    if (cache_.on_device()) report_.free_gpu_bytes = FreeGpuBytes();
    return report_;
  }

 private:
  struct Step {
    Move move;
    bool cancels = false;
  };
  struct Live {
    Move move;
    Transfer transfer;
  };

  // Nearly in the plan's order, so that either side may come first, and a cancel at any stage.
  std::vector<Step> Script() {
    std::multimap<uint64_t, Step> by_time;
    uint64_t now = 0;
    for (const Move& move : round_.Plan()) {
      ++now;
      if ((role_.sends ? move.from : move.to) != role_.instance) continue;
      const uint64_t start = now + random_() % 16;
      by_time.emplace(start, Step{move});
      const bool cancels =
          role_.sends
              ? move.sender_cancels && role_.agent.rank == move.request.id / 4 % role_.shape.tp
              : move.receiver_cancels;
      if (cancels) by_time.emplace(start + random_() % 16, Step{move, true});
    }
    std::vector<Step> steps;
    for (const auto& [time, step] : by_time) steps.push_back(step);
    return steps;
  }

  bool MayBeOrphaned(const Move& move) const {
    return round_.has_death && (move.from == kMortal || move.to == kMortal);
  }

  const Peer& PeerOf(Instance prefill) {
    std::optional<Peer>& peer = peers_[prefill];
    if (!peer) peer = *agent_.Connect(round_.prefills[prefill].str());
    return *peer;
  }

  void Start(const Move& move) {
    const Request& request = move.request;
    const Selection pages = cache_.Select(request);
    const milliseconds timeout = MayBeOrphaned(move) ? kOrphansTimeout : kForEver;
    if (role_.sends) cache_.Write(request, request.id);
    Result<Transfer> transfer =
        role_.sends ? agent_.Send(request.key(), cache_.pool(), pages,
                                  {.attachment = request.attachment(), .timeout = timeout})
                    : agent_.Receive(PeerOf(move.from), request.key(), cache_.pool(), pages,
                                     {.timeout = timeout});
    live_.emplace(request.key(), Live{move, *std::move(transfer)});
  }

  void Cancel(const Move& move) {
    const auto live = live_.find(move.request.key());
    if (live != live_.end()) live->second.transfer.Cancel();
  }

  // False if nothing ended in that time.
  bool Collect(microseconds patience) {
    pollfd ended{.fd = agent_.completion_fd(), .events = POLLIN};
    const timespec timeout = absl::ToTimespec(absl::FromChrono(patience));
    if (TEMP_FAILURE_RETRY(ppoll(&ended, 1, &timeout, nullptr)) != 1) return false;
    for (const Transfer& transfer : agent_.Drain()) {
      OnEnd(live_.at(transfer.key()).move, transfer);
      live_.erase(transfer.key());
    }
    return true;
  }

  // Pages that are no longer needed get other contents at once, as in an engine. A late write would
  // spoil those, and a late read would carry them off.
  void OnEnd(const Move& move, const Transfer& transfer) {
    const Request& request = move.request;
    const Status status = transfer.Wait();
    if (status.ok() && !role_.sends) {
      cache_.Expect(request);
      if (transfer.attachment() != request.attachment()) Fault(request.key() + "'s attachment");
    } else {
      cache_.Write(request, ~request.id);
    }
    cache_.Free(request);

    if (status.ok()) {
      ++report_.tally.succeeded;
    } else if (status.code() == Code::kCancelled &&
               (move.sender_cancels || move.receiver_cancels)) {
      ++report_.tally.cancelled;
    } else if (MayBeOrphaned(move) && FollowsFromADeath(status)) {
      ++report_.tally.lost;
    } else {
      Fault(request.key() + " ended with " + status.ToString());
    }
  }

  // A restarted rank plays its round again, and so asks for keys that have been used.
  static bool FollowsFromADeath(const Status& status) {
    return (status.code() == Code::kDataLoss &&
            status.message().find("checksum") == std::string::npos) ||
           status.code() == Code::kDeadlineExceeded || status.code() == Code::kAlreadyExists;
  }

  void Fault(const std::string& fault) {
    if (report_.fault.str().empty()) report_.fault = Text(fault);
  }

  Role role_;
  Agent agent_;
  Cache cache_;
  std::array<std::optional<Peer>, 2> peers_;
  std::map<std::string, Live> live_;
  std::mt19937_64 random_;
  Round round_;
  Report report_;
};

}  // namespace

void ServeAsPlayer() {
  Role role;
  if (!ReadMessage(STDIN_FILENO, role)) return;
  // NCCL's communicators have blocks of many MiB, mostly untouched. Were they recycled through the
  // heap, the resident size would swing by more than a leak.
  if (role.agent.path == Path::kNccl) mallopt(M_MMAP_THRESHOLD, 128 << 10);
  Player player(role);
  WriteMessage(STDIN_FILENO, Text(player.address()));
  for (Turn turn; ReadMessage(STDIN_FILENO, turn);) WriteMessage(STDIN_FILENO, player.Play(turn));
}

}  // namespace kvhaul::test
