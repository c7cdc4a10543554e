#ifndef KVHAUL_TRANSPORT_UCX_WORKER_H_
#define KVHAUL_TRANSPORT_UCX_WORKER_H_

#include <poll.h>

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/descriptor.h"
#include "transport/ucx/context.h"
#include "transport/ucx/endpoint.h"

namespace kvhaul::transport {

// The CPUs that this process may run on.
int UsableCores();
// How long a thread that expects more work should look for it before it sleeps.
std::chrono::microseconds SpinTime();

// A UCX worker with a listener and a thread of its own. It spins briefly after work, where there
// are cores to spare, and otherwise sleeps until UCX or Post wakes it.
class Worker {
 public:
  using Task = absl::AnyInvocable<void()>;
  using Acceptor = absl::AnyInvocable<void(std::shared_ptr<Endpoint>)>;
  // Runs on every turn of the loop, and says by when it must run again.
  using Poller = absl::AnyInvocable<std::chrono::steady_clock::time_point()>;

  static absl::StatusOr<std::unique_ptr<Worker>> Create(std::shared_ptr<UcxContext> context,
                                                        const Address& listen);
  explicit Worker(std::shared_ptr<UcxContext> context);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  int port() const { return port_; }
  void Start(const char* name, Acceptor acceptor, Poller poller);
  // Returns when every endpoint has closed and every task has run.
  void Stop();

  // From any thread. Tasks run in order.
  void Post(Task task);

  // The rest is for the worker's own thread.
  ucp_worker_h get() const { return worker_; }
  void Add(ucp_ep_h handle, std::shared_ptr<Endpoint> endpoint) {
    endpoints_[handle] = std::move(endpoint);
  }
  void Remove(ucp_ep_h handle, const Endpoint& endpoint);
  // The worker drives a shortcut until it is given back. Null if there can be no more.
  std::unique_ptr<Shortcut> AddShortcut(Shortcut::Receiver receiver);
  void RemoveShortcut(std::unique_ptr<Shortcut> shortcut);
  // Runs the task then, unless the worker has stopped.
  void After(std::chrono::milliseconds delay, Task task);
  // Whether to spin for all of SpinTime after work, or only briefly, as after a heartbeat.
  void ExpectWork(bool expecting) { expecting_work_ = expecting; }
  // While any is counted, the worker does not sleep: UCX sends no event for them.
  void CountUnsignalled(int change) { unsignalled_ += change; }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Open(const Address& listen);
  void Run();
  bool RunTasks();
  Clock::time_point RunDelayed(Clock::time_point now);
  void Sleep(Clock::duration longest);

  std::shared_ptr<UcxContext> context_;
  ucp_worker_h worker_ = nullptr;
  ucp_listener_h listener_ = nullptr;
  int port_ = 0;
  int ucx_events_ = -1;
  Acceptor acceptor_;
  Poller poller_;
  std::map<ucp_ep_h, std::shared_ptr<Endpoint>> endpoints_;
  std::vector<const Shortcut*> shortcuts_;
  std::vector<pollfd> watched_;
  std::multimap<Clock::time_point, Task> delayed_;
  int unsignalled_ = 0;
  bool expecting_work_ = false;
  bool stopping_ = false;
  std::vector<Task> running_;

  std::mutex mutex_;
  std::vector<Task> tasks_;
  std::atomic<bool> has_tasks_ = false;
  bool asleep_ = false;
  Descriptor wake_;
  std::thread thread_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_WORKER_H_
