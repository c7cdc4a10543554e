#include "tests/simulation/schedules.h"

#include "tests/simulation/cluster.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/forger.h"

namespace kvhaul::simulation {
namespace {

// By then every broken link has been noticed, and every rank has joined its leader again.
constexpr Duration kRecovery = 2 * kSilenceLimit;

Pace RandomPace(Dice& dice) {
  const auto draw = [&] { return std::chrono::microseconds(dice.Pick({30, 300, 300, 3000})); };
  return {draw(), draw(), draw(), draw()};
}

Job RandomJob(engine::Key key, const Deployment& deployment, Dice& dice) {
  const int instances = deployment.instances.size();
  Job job{.key = std::move(key)};
  job.from = dice.OneIn(2) ? 0 : dice.Below(instances);
  job.to = (job.from + dice.Between(1, instances - 1)) % instances;
  job.tokens = dice.Between(0, deployment.longest_request);
  job.prefix = dice.OneIn(3) ? dice.Between(0, job.tokens) : 0;
  job.senders_prefix = dice.Between(0, job.prefix);
  if (dice.OneIn(2)) job.attachment = absl::StrCat("first token ", dice.Below(1000));
  job.parked = dice.OneIn(8);
  return job;
}

// Several are attempts at the same key.
void StartJobs(Cluster& cluster) {
  World& world = cluster.world();
  for (int count = world.dice.Between(1, kRequestsInPool); count > 0; --count) {
    const engine::Key key{world.dice.Pick({"x", "y"}), cluster.jobs().size()};
    cluster.Start(RandomJob(key, cluster.deployment(), world.dice),
                  world.dice.UpTo(40 * world.pace.control));
  }
}

void Settle(Cluster& cluster) {
  cluster.world().RunUntil("every transfer has ended", [&] { return cluster.Idle(); });
  cluster.world().RunUntil("every slot is back", [&] { return cluster.SlotsAreBack(); });
  cluster.world().RunUntil("every lane is up or given up",
                           [&] { return !cluster.network().connecting(); });
}

void ProveRecovery(Cluster& cluster, engine::Key key) {
  cluster.Start(RandomJob(std::move(key), cluster.deployment(), cluster.world().dice));
  Settle(cluster);
  cluster.ShutDown();
}

// Faults are timed in steps rather than seconds, so each step of the protocol meets them.
void Storm(Cluster& cluster) {
  World& world = cluster.world();
  cluster.careless = world.dice.OneIn(3);
  if (world.dice.OneIn(4)) {
    const bool loses_data = world.dice.OneIn(12);
    world.hazard =
        loses_data ? kLostData
                   : world.dice.Pick({kDamagedChunk, kDamagedRead, kFailedCopy, kFailedMapping});
    for (Job& job : cluster.jobs()) job.Allow(loses_data ? Fate::kAny : Fate::kPromptFailure);
  }
  cluster.clerk().full = world.dice.OneIn(4);
  for (Job& job : cluster.jobs()) {
    if (job.parked && cluster.clerk().full) job.Allow(Fate::kAny);
  }
  const int odds = world.dice.Pick({30, 100, 300});
  int faults = world.dice.Between(1, 5);
  world.RunUntil("every transfer has ended", [&] {
    if (cluster.Idle()) return true;
    if (faults > 0 && world.dice.OneIn(odds)) {
      --faults;
      Strike(cluster);
    }
    return false;
  });
  cluster.careless = cluster.clerk().full = false;
  // A mapping that has failed stays so for as long as its link lasts.
  if (std::exchange(world.hazard, {}) == kFailedMapping) {
    for (Rank* rank : cluster.ranks()) rank->ForgetPeers();
  }
}

// A send waits for as long as a live receiver asks it to, so a liar may keep some from ending.
void ServeBesideLiar(Cluster& cluster, int liar) {
  World& world = cluster.world();
  StartJobs(cluster);
  for (Job& job : cluster.jobs()) {
    job.Allow(Fate::kAny);  // Whoever has the token can ask for any key.
    job.forged = job.from == liar || job.to == liar;
  }
  // Some messages are only sent when things go wrong.
  cluster.careless = true;
  if (world.dice.OneIn(2)) {
    cluster.Plan(world.dice.UpTo(100 * world.pace.control), [&cluster] { Strike(cluster); });
  }
  world.RunUntil("every receive has ended", [&] { return cluster.ReceivesAreOver(); });
  cluster.careless = false;
}

}  // namespace

void PlayFaults(World& world) {
  world.pace = RandomPace(world.dice);
  Cluster cluster(world, RandomDeployment(world.dice));
  StartJobs(cluster);
  if (world.dice.OneIn(8)) {
    world.Count("calm schedule");
    Settle(cluster);
    return ProveRecovery(cluster, cluster.jobs().front().key);  // Success frees an attempt.
  }
  Storm(cluster);
  Settle(cluster);
  if (cluster.disturbed()) world.RunFor(kRecovery);
  ProveRecovery(cluster, {"fresh"});
}

void PlayForgery(World& world) {
  world.pace = RandomPace(world.dice);
  world.pace.engine *= 8;  // So that lies often meet sends that are only partly published.
  std::optional<Forger> forger(world);
  Cluster cluster(world, RandomDeployment(world.dice));
  const int liar = world.dice.Below(2);
  const std::string liars_name = cluster.ranks(liar)[0]->process().config().instance;
  cluster.network().AddTap(
      [&forger, liars_name](const Process& from, int channel, std::string& envelope) {
        if (forger && (from.config().instance == liars_name || from.config().is_store()))
          forger->Tamper(channel, envelope);
      });
  ServeBesideLiar(cluster, liar);
  // Again, on what the first lies have left behind, and with some pools replaced.
  for (Rank* rank : cluster.ranks()) {
    if (!world.dice.OneIn(3)) continue;
    rank->RemovePool();
    rank->AddPool();
  }
  ServeBesideLiar(cluster, liar);
  forger.reset();
  // The clerk has lied too, and what it said lasts as long as its links.
  for (Rank* rank : cluster.ranks()) {
    cluster.network().Cut(rank->process(), cluster.clerk().process(), /*noticed=*/true);
  }
  for (Rank* rank : cluster.ranks(liar)) {
    rank->Crash();
    cluster.Restart(liar, rank->rank(), {});
  }
  Settle(cluster);
  world.RunFor(kRecovery);
  ProveRecovery(cluster, {"fresh"});
}

}  // namespace kvhaul::simulation
