#ifndef KVHAUL_TESTS_SIMULATION_RANK_H_
#define KVHAUL_TESTS_SIMULATION_RANK_H_

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "tests/simulation/cache.h"
#include "tests/simulation/clerk.h"
#include "tests/simulation/deployment.h"
#include "tests/simulation/network.h"
#include "tests/simulation/transfer.h"

namespace kvhaul::simulation {

// What the ranks of one schedule share.
struct Site {
  Site(World& world, Deployment deployment)
      : world(world),
        deployment(std::move(deployment)),
        memory(world),
        network(world, memory, this->deployment.rdma),
        clerk(world, memory, network) {}

  World& world;
  const Deployment deployment;
  AddressSpace memory;
  Network network;
  Clerk clerk;
  Transfers transfers;
};

// One life of one rank of a serving engine. It uses its node as the SDK would, and varies all that
// the SDK leaves to its caller. A call that finds it without a pool or free pages does nothing.
class Rank {
 public:
  Rank(Site& site, int instance, int rank, uint64_t incarnation);

  int instance() const { return instance_; }
  int rank() const { return process_.config().rank; }
  Process& process() { return process_; }
  // It has not been told to end.
  bool serving() const { return serving_; }

  void Send(Job& job, Duration timeout);
  void Receive(Job& job, Duration timeout, Task retry);
  void Reject(const Job& job);
  void Release(const Job& job);
  // Drops its handles on peers, which it will dial again when it needs them.
  void ForgetPeers();

  void AddPool();
  void RemovePool();
  // Closes the node once its pools have come back.
  void ShutDown();
  void Crash();

 private:
  // Null if there is no room.
  std::shared_ptr<Transfer> NewTransfer(Job& job, engine::Role role);
  engine::Request RequestFor(const std::shared_ptr<Transfer>& transfer, Duration timeout);
  void Stream(Transfer& send, std::shared_ptr<const engine::Placement> placement);
  uint64_t PeerAt(const std::string& address, engine::Node& node);
  void CallAfter(Duration delay, absl::AnyInvocable<void(engine::Node&)> call);
  Duration Pause() { return world_.dice.UpTo(world_.pace.engine); }
  void CloseIfDone();

  Site& site_;
  World& world_;
  int instance_;
  bool serving_ = true;
  uint64_t next_id_ = 1;
  std::deque<Cache> caches_;
  std::shared_ptr<const engine::LocalPool> pool_;  // Of the last cache, unless it was removed.
  std::map<std::string, uint64_t> peers_;          // By address.
  Process process_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_RANK_H_
