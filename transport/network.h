#ifndef KVHAUL_TRANSPORT_NETWORK_H_
#define KVHAUL_TRANSPORT_NETWORK_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "transport/connection.h"
#include "transport/ucx/worker.h"

namespace kvhaul::transport {

// An agent's UCX workers. The control worker's thread is the agent's loop: connections live on it,
// and all their callbacks run on it. Bulk data moves on the lanes, each with a thread of its own,
// which lets TCP use several cores and keeps control messages from queueing behind it.
class Network {
 public:
  using Acceptor = absl::AnyInvocable<void(std::shared_ptr<Connection>)>;

  static absl::StatusOr<std::unique_ptr<Network>> Create(const Site& site, int lanes);
  explicit Network(const Address& listen) : address_(listen) {}
  ~Network() { Stop(); }

  // Chunks that lie in `ring`, which is in a file, can be lent to peers on this machine.
  void Start(Acceptor acceptor, Worker::Poller poller, const Allocation* ring = nullptr);
  // Hangs up, and returns when all its threads have ended.
  void Stop();

  const Address& address() const { return address_; }
  const std::shared_ptr<UcxContext>& context() const { return context_; }
  void Post(Worker::Task task) { control_->Post(std::move(task)); }
  // Runs work that may block, away from the loop.
  void RunChore(Worker::Task chore) { chores_->Run(std::move(chore)); }

  // The rest is for the loop's thread.
  void ExpectWork(bool expecting) { control_->ExpectWork(expecting); }
  void UseGpu(int gpu);
  std::shared_ptr<Connection> Dial(const std::string& address);

 private:
  friend class Connection;

  void WatchForLoiterers();
  void OnLaneAccepted(const std::shared_ptr<Endpoint>& lane);
  void Reach(Connection& connection, const absl::StatusOr<Address>& address) const;

  Address address_;
  std::shared_ptr<UcxContext> context_;
  std::optional<int> gpu_;
  const Allocation* ring_ = nullptr;
  Acceptor acceptor_;
  std::map<std::string, std::weak_ptr<Connection>> by_ticket_;
  std::unique_ptr<Worker> control_;
  std::vector<std::unique_ptr<Worker>> lanes_;
  std::optional<ThreadPool> chores_{std::in_place, "kvhaul-chore", 8};
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_NETWORK_H_
