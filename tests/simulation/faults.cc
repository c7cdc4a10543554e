#include "tests/simulation/faults.h"

#include <array>

namespace kvhaul::simulation {
namespace {

using engine::Node;

// Mostly so short that peers are still in mid-request, and sometimes past all their patience.
Duration Outage(World& world) {
  return world.dice.OneIn(4) ? Duration(world.dice.Below(Duration(2 * kConnectTimeout).count()))
                             : world.dice.UpTo(20 * world.pace.control);
}

// Each returns whether it found something to harm.

bool Cancel(Cluster& cluster, bool send) {
  World& world = cluster.world();
  std::vector<Transfer*> transfers = cluster.LiveTransfers();
  std::erase_if(transfers, [&](const Transfer* transfer) { return transfer->is_send() != send; });
  if (transfers.empty()) return false;
  Transfer& transfer = *world.dice.Among(transfers);
  transfer.Cancel([&] {
    // Only its own copies may hold it up, and on the direct path its posted reads.
    if (!transfer.is_send() && transfer.process().config().path == Path::kDirect) return;
    world.After(world.pace.copy, [&] {
      transfer.process().Call([&](Node&) {
        if (transfer.live()) world.Violate("hang: ", transfer.name(), " outlives its cancel");
      });
    });
  });
  return true;
}

bool ReplacePool(Cluster& cluster, Rank& rank) {
  cluster.Disturb(rank.instance());
  rank.RemovePool();
  cluster.Plan(Outage(cluster.world()), [&rank] { rank.AddPool(); });
  return true;
}

bool Freeze(Cluster& cluster, Rank& rank) {
  if (rank.process().frozen()) return false;
  cluster.Disturb(rank.instance());
  rank.process().Freeze(Outage(cluster.world()));
  return true;
}

bool Cut(Cluster& cluster, Rank& rank, bool noticed) {
  const std::vector<Rank*> ranks = cluster.ranks();
  Rank& other = *cluster.world().dice.Among(ranks);
  if (!cluster.network().Cut(rank.process(), other.process(), noticed)) return false;
  cluster.Disturb(rank.instance());
  cluster.Disturb(other.instance());
  return true;
}

bool ShutDown(Cluster& cluster, Rank& rank) {
  cluster.Disturb(rank.instance());
  rank.ShutDown();
  cluster.Restart(rank.instance(), rank.rank(), Outage(cluster.world()));
  return true;
}

// The kernel closes the sockets of a killed process. A machine that loses power says nothing.
bool Crash(Cluster& cluster, const std::vector<Rank*>& victims, bool noticed) {
  World& world = cluster.world();
  const Duration outage = Outage(world);
  for (Rank* victim : victims) {
    cluster.Disturb(victim->instance());
    if (!noticed) {
      for (Rank* other : cluster.ranks()) {
        cluster.network().Cut(victim->process(), other->process(), /*noticed=*/false);
      }
    }
    victim->Crash();
    cluster.Restart(victim->instance(), victim->rank(),
                    outage + world.dice.UpTo(world.pace.engine));
  }
  return true;
}

struct Fault {
  std::string_view name;
  int weight;
  bool (*strike)(Cluster& cluster, Rank& rank);
};

constexpr auto kFaults = std::to_array<Fault>({
    {"cancelled send", 4, [](Cluster& cluster, Rank&) { return Cancel(cluster, /*send=*/true); }},
    {"cancelled receive", 4,
     [](Cluster& cluster, Rank&) { return Cancel(cluster, /*send=*/false); }},
    {"replaced pool", 2, ReplacePool},
    {"freeze", 2, Freeze},
    {"reset link", 2, [](Cluster& cluster, Rank& rank) { return Cut(cluster, rank, true); }},
    {"silent link", 2, [](Cluster& cluster, Rank& rank) { return Cut(cluster, rank, false); }},
    {"shutdown", 1, ShutDown},
    {"killed rank", 1, [](Cluster& cluster, Rank& rank) { return Crash(cluster, {&rank}, true); }},
    {"vanished rank", 1,
     [](Cluster& cluster, Rank& rank) { return Crash(cluster, {&rank}, false); }},
    {"killed instance", 1,
     [](Cluster& cluster, Rank& rank) {
       return Crash(cluster, cluster.ranks(rank.instance()), true);
     }},
    {"vanished instance", 1,
     [](Cluster& cluster, Rank& rank) {
       return Crash(cluster, cluster.ranks(rank.instance()), false);
     }},
    // These two must harm no job.
    {"dropped peer handles", 1,
     [](Cluster&, Rank& rank) {
       rank.ForgetPeers();
       return true;
     }},
    {"added GPU", 1,
     [](Cluster&, Rank& rank) {
       rank.process().Call([](Node& node) { node.OnGpuAdded(); });
       return true;
     }},
});

const Fault& DrawFault(Dice& dice) {
  constexpr int kHeaviest = std::ranges::max(kFaults, {}, &Fault::weight).weight;
  while (true) {
    const Fault& fault = dice.Among(kFaults);
    if (dice.Below(kHeaviest) < fault.weight) return fault;
  }
}

}  // namespace

void Strike(Cluster& cluster) {
  World& world = cluster.world();
  const std::vector<Rank*> ranks = cluster.ranks();
  Rank& rank = *world.dice.Among(ranks);
  const Fault& fault = DrawFault(world.dice);
  if (!rank.serving() || !fault.strike(cluster, rank)) return;
  world.Tell("fault: ", fault.name, ", drawn for ", rank.process().name());
  world.Count(fault.name);
}

std::vector<std::string_view> FaultNames() {
  std::vector<std::string_view> names;
  names.reserve(kFaults.size());
  for (const Fault& fault : kFaults) names.push_back(fault.name);
  return names;
}

}  // namespace kvhaul::simulation
