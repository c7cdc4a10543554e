#include "tests/simulation/cluster.h"

#include <algorithm>
#include <ranges>

#include "tests/simulation/message_kinds.h"

namespace kvhaul::simulation {
namespace {

constexpr int kRetries = 2;
constexpr Duration kRestartPoll = std::chrono::milliseconds(20);

std::optional<engine::Key> KeyClaimedBy(const wire::Message& message) {
  const auto key_of = [](const auto& body) {
    return engine::Key{std::string(body.key()), body.attempt()};
  };
  if (message.has_claim()) return key_of(message.claim());
  if (message.has_want()) return key_of(message.want());
  return std::nullopt;
}

}  // namespace

Cluster::Cluster(World& world, Deployment deployment)
    : world_(world), site_(world, std::move(deployment)) {
  network().AddTap(
      [this](const Process& from, int, std::string& envelope) { Overhear(from, envelope); });
  for (const Instance& instance : site_.deployment.instances) {
    const int index = ranks_.size();
    std::vector<Rank*>& ranks = ranks_.emplace_back();
    for (int rank = 0; rank < instance.ranks(); ++rank) {
      ranks.push_back(&lives_.emplace_back(site_, index, rank, lives_.size() + 1));
    }
  }
}

// A node must outlive its callbacks, also in a schedule that stopped at a violation.
Cluster::~Cluster() {
  over_ = true;
  for (Rank& rank : lives_) rank.Crash();
  clerk().process().Die();
  clerk().process().Close();
  while (world_.Step()) {
  }
}

std::vector<Rank*> Cluster::ranks() const {
  std::vector<Rank*> all;
  for (const std::vector<Rank*>& ranks : ranks_) all.insert(all.end(), ranks.begin(), ranks.end());
  return all;
}

std::vector<Transfer*> Cluster::LiveTransfers() const {
  std::vector<Transfer*> live;
  for (const std::shared_ptr<Transfer>& transfer : site_.transfers) {
    if (transfer->live()) live.push_back(transfer.get());
  }
  return live;
}

void Cluster::Plan(Duration delay, Task task) {
  ++planned_;
  world_.After(delay, [this, task = std::move(task)]() mutable {
    --planned_;
    if (!over_) task();
  });
}

void Cluster::Start(Job job, Duration delay) {
  Job& started = jobs_.emplace_back(std::move(job));
  for (const int instance : {started.from, started.to}) {
    for (int rank = 0; rank < std::ssize(ranks_[instance]); ++rank) {
      Plan(delay + world_.dice.UpTo(4 * world_.pace.engine),
           [=, this, &started] { TakePart(started, instance, rank); });
    }
  }
}

void Cluster::TakePart(Job& job, int instance, int index) {
  Rank& rank = *ranks_[instance][index];
  if (!parts_taken_.emplace(&job, &rank).second) return;
  Dice& dice = world_.dice;
  const auto slips = [&](std::string_view how, Fate fate) {
    if (!careless || !dice.OneIn(30)) return false;
    world_.Count(how);
    job.Allow(fate);
    return true;
  };
  if (slips("absent rank", Fate::kAny)) return;
  const Duration timeout =
      slips("short deadline", Fate::kAny) ? dice.UpTo(20 * world_.pace.control) : kTransferTimeout;
  if (instance == job.from)
    return slips("reject", Fate::kPromptFailure) ? rank.Reject(job) : rank.Send(job, timeout);
  if (job.plain || !dice.OneIn(8)) return Receive(job, rank, timeout, kRetries);
  world_.Count("release");
  rank.Release(job);
}

void Cluster::Receive(Job& job, Rank& rank, Duration timeout, int retries) {
  rank.Receive(job, timeout, [=, this, &job, &rank] {
    if (retries == 0) return;
    world_.Count("retry");
    Plan(world_.dice.UpTo(world_.pace.engine),
         [=, this, &job, &rank] { Receive(job, rank, timeout, retries - 1); });
  });
}

void Cluster::Disturb(int instance) {
  disturbed_ = true;
  for (Job& job : jobs_) {
    if (job.from == instance || job.to == instance) job.Allow(Fate::kAny);
  }
}

void Cluster::Restart(int instance, int rank, Duration delay) {
  Plan(delay, [=, this] {
    Rank*& life = ranks_[instance][rank];
    if (life->serving()) return;
    if (!life->process().closed()) return Restart(instance, rank, kRestartPoll);
    life = &lives_.emplace_back(site_, instance, rank, lives_.size() + 1);
    for (Job& job : jobs_) {
      if ((job.from != instance && job.to != instance) || world_.dice.OneIn(4)) continue;
      world_.Count("key reused after a restart");
      Plan(world_.dice.UpTo(world_.pace.engine),
           [=, this, &job] { TakePart(job, instance, rank); });
    }
  });
}

bool Cluster::IsOver(bool sends) const {
  return std::ranges::none_of(site_.transfers, [&](const std::shared_ptr<Transfer>& transfer) {
    return transfer->is_send() == sends && transfer->live();
  });
}

bool Cluster::ReceivesAreOver() const {
  const auto frozen = [](Rank* rank) { return rank->process().frozen(); };
  return planned_ == 0 && IsOver(/*sends=*/false) &&
         std::ranges::none_of(ranks_ | std::views::join, frozen);
}

bool Cluster::SlotsAreBack() const {
  return std::ranges::all_of(ranks_ | std::views::join,
                             [](Rank* rank) { return rank->process().slots_in_use() == 0; });
}

void Cluster::ShutDown() {
  for (Rank* rank : ranks()) world_.Within(world_.pace.engine, [rank] { rank->ShutDown(); });
  world_.RunUntil("every pool has come back", [&] {
    return std::ranges::all_of(lives_, [](Rank& rank) { return rank.process().closed(); });
  });
}

void Cluster::Overhear(const Process& from, const std::string& envelope) {
  wire::Envelope parsed;
  if (!parsed.ParseFromString(envelope)) return world_.Violate("a malformed envelope");
  for (const wire::Message& message : parsed.messages()) {
    if (message.has_ping() || message.has_pong()) continue;
    if (world_.telling()) world_.Tell(from.name(), " posts ", KindOf(message));
    const std::optional<engine::Key> key = KeyClaimedBy(message);
    if (!key) continue;
    for (const std::shared_ptr<Transfer>& transfer : site_.transfers | std::views::reverse) {
      if (&transfer->process() != &from || transfer->is_send() || transfer->job().key != key)
        continue;
      transfer->OnClaim();
      break;
    }
  }
}

}  // namespace kvhaul::simulation
