#ifndef KVHAUL_ENGINE_AGENT_RUNTIME_H_
#define KVHAUL_ENGINE_AGENT_RUNTIME_H_

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/agent/board.h"
#include "engine/agent/ledger.h"
#include "engine/agent/live_io.h"
#include "engine/agent/registered_pool.h"
#include "engine/protocol/node.h"
#include "kvhaul/agent.h"

namespace kvhaul::engine {

// A running agent. Its methods are for the user's threads, and hand their work to the loop, where
// alone the protocol's state changes. After Shutdown they fail or do nothing.
class Runtime {
 public:
  // What a send or receive is started with.
  struct Order {
    uint64_t peer = Record::kNoPeer;
    const RegisteredPool* pool = nullptr;
    Request request;  // All but its id, pool, fence and observer.
    std::optional<Stream> after;
    uint64_t store = Record::kNoPeer;  // That a send is parked in.
  };

  static absl::StatusOr<std::shared_ptr<Runtime>> Create(const AgentOptions& options);
  void Shutdown();

  const NodeConfig& config() const { return config_; }
  Ledger& ledger() const { return *ledger_; }
  uint64_t NewId() { return ++last_id_; }

  absl::StatusOr<std::unique_ptr<RegisteredPool>> Register(const PoolMemory& memory,
                                                           std::string name);
  // Returns when nothing can touch the pool.
  void Unregister(uint64_t pool);

  absl::StatusOr<std::shared_ptr<Record>> Start(Order order);

  Meters meters();

  // The loop polls a board from the one call until the other returns.
  void AddBoard(Board& board);
  void RemoveBoard(Board& board);

  // Runs `task` on the loop.
  absl::Status Post(absl::AnyInvocable<void(Node&)> task);

 private:
  struct Lending {
    std::shared_ptr<const LocalPool> pool;  // Null once it is being withdrawn.
    std::shared_future<void> returned;
  };

  absl::Status UseGpu(int ordinal);
  absl::StatusOr<transport::CudaEvent> Fence(Stream stream) const;
  void Withdraw(uint64_t pool, const absl::Status& cause);
  absl::Status PostLocked(absl::AnyInvocable<void(Node&)> task);
  Time Turn();

  NodeConfig config_;
  const std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::atomic<uint64_t> last_id_ = 0;
  std::unique_ptr<transport::Network> network_;

  std::mutex registering_;  // Held throughout Register and Shutdown, which are slow.
  std::atomic<int> gpu_ = -1;

  std::mutex mutex_;  // Keeps the order of tasks in step with the two below.
  bool closed_ = false;
  std::map<uint64_t, Lending> pools_;

  // The loop's own.
  std::unique_ptr<LiveIo> io_;
  std::unique_ptr<Node> node_;
  Events fences_;
  std::vector<Board*> boards_;
  std::optional<std::promise<void>> stopped_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_RUNTIME_H_
