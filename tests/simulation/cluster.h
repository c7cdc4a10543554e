#ifndef KVHAUL_TESTS_SIMULATION_CLUSTER_H_
#define KVHAUL_TESTS_SIMULATION_CLUSTER_H_

#include <deque>
#include <set>
#include <utility>
#include <vector>

#include "tests/simulation/rank.h"

namespace kvhaul::simulation {

// A running deployment, and the scheduler that gives it jobs.
class Cluster {
 public:
  Cluster(World& world, Deployment deployment);
  ~Cluster();

  World& world() const { return world_; }
  const Deployment& deployment() const { return site_.deployment; }
  Network& network() { return site_.network; }
  Clerk& clerk() { return site_.clerk; }
  std::deque<Job>& jobs() { return jobs_; }
  // The latest life of each rank, of one instance or of all.
  const std::vector<Rank*>& ranks(int instance) const { return ranks_[instance]; }
  std::vector<Rank*> ranks() const;
  std::vector<Transfer*> LiveTransfers() const;

  // Each rank takes its part at a time of its own, starting after `delay`.
  void Start(Job job, Duration delay = {});
  // A rank or a link of the instance is harmed, so anything may become of its jobs so far.
  void Disturb(int instance);
  bool disturbed() const { return disturbed_; }
  // Starts the rank anew, once its last life is over. It then does many of its jobs again, under
  // the same keys.
  void Restart(int instance, int rank, Duration delay);
  // The cluster is not idle until this has run.
  void Plan(Duration delay, Task task);

  // Nothing is planned, frozen or in flight.
  bool Idle() const { return ReceivesAreOver() && IsOver(/*sends=*/true); }
  bool ReceivesAreOver() const;
  bool SlotsAreBack() const;
  // In the order that node.h asks for. It is a violation if a pool never comes back.
  void ShutDown();

  // Ranks of a job may reject it, forget it, or give it too little time.
  bool careless = false;

 private:
  void TakePart(Job& job, int instance, int index);
  void Receive(Job& job, Rank& rank, Duration timeout, int retries);
  bool IsOver(bool sends) const;
  void Overhear(const Process& from, const std::string& envelope);

  World& world_;
  Site site_;
  std::deque<Job> jobs_;
  std::deque<Rank> lives_;
  std::vector<std::vector<Rank*>> ranks_;
  std::set<std::pair<const Job*, const Rank*>> parts_taken_;
  int planned_ = 0;
  bool disturbed_ = false;
  bool over_ = false;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_CLUSTER_H_
