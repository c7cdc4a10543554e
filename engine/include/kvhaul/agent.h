#ifndef KVHAUL_AGENT_H_
#define KVHAUL_AGENT_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/event.h"
#include "kvhaul/layout.h"
#include "kvhaul/pool.h"
#include "kvhaul/publisher.h"
#include "kvhaul/status.h"
#include "kvhaul/transfer.h"

namespace kvhaul {

// Addresses are "host:port" or "[ipv6]:port". Port 0 picks a free one.
struct AgentOptions {
  // With `rank` and `ranks` from torchrun, MPI or srun, if one of them started this process.
  static Result<AgentOptions> FromLauncher();

  std::string instance;  // The same on all ranks, and unique among peers. Optional for one rank.
  int rank = 0;
  int ranks = 1;
  // Where rank 0 listens, and so where peers connect. An instance that only receives may give
  // `listen` instead, such as "0.0.0.0:0".
  std::string leader;
  // By default `leader` on rank 0, the interface that reaches it on other ranks, and loopback
  // without a leader. An agent that listens on loopback talks only to its own machine.
  std::string listen;
  std::string advertise;  // Where peers reach this rank, if not at `listen`. Port 0 keeps its port.
  // A secret of up to 1,024 bytes. Ranks and peers talk only if theirs are the same, or both empty.
  std::string token;

  // Forces the path of receives. With kStaged or kNccl, peers get no access to this agent's pools.
  Path path = Path::kAuto;
  Checksums checksums = Checksums::kStaged;  // The paths on which receives are checked.
  int threads = 0;  // For the network, and as many for host copies. 0 picks by the cores.
  std::chrono::milliseconds silence_limit = std::chrono::seconds(6);  // Then a peer counts as lost.
  bool store = false;  // It has one rank, and learns from DrainEvents what to receive and send.
};

struct PoolOptions {
  // A receive takes from the peer's pools of the same name. Tiers of one cache share a name; a
  // draft model has its own, and its transfers have keys of their own.
  std::string name = "kv";
};

struct ConnectOptions {
  std::chrono::milliseconds timeout = std::chrono::seconds(30);  // Again after each loss.
};

struct SendOptions {
  uint64_t attempt = 0;  // The same on all ranks of both sides. A retry takes a new one.
  // Pages are read after the work now queued on this stream. Without one, they are read at once.
  std::optional<Stream> after;
  bool streamed = false;         // The selection has only `tokens` and `prefix`; see Publisher.
  std::string attachment;        // Up to 1 MiB that arrives with the completion.
  bool late_attachment = false;  // Receives end only after Transfer::SetAttachment.
  // The offer expires then, unless a receiver is at work on it or waiting for it.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  std::string receiver;  // On a store, and only there: the instance that wants the key.
};

struct ReceiveOptions {
  uint64_t attempt = 0;
  // Pages are written after the work now queued on this stream. Without one, they must be idle.
  std::optional<Stream> after;
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
};

struct PeerInfo {
  std::string instance;
  int ranks = 0;
  bool same_machine = false;  // As its leader.
  std::string wire;           // What carries host memory from its leader: "tcp", "rdma" or "shm".
  std::map<std::string, Layout> pools;  // Its leader's, by name.
};

// A whole remote instance. It reconnects when it is next needed after a loss. Copies share the
// connections, which close when the last copy and the last receive from it are gone. Thread-safe.
class Peer {
 public:
  const std::string& address() const;
  // Both block until every rank of the instance has joined its leader, or connecting has timed out.
  // Optional: a receive waits for the same.
  Status Wait() const;
  Result<PeerInfo> Describe() const;
  // Puts up to 16 KiB to a store, and blocks until its answer.
  Result<std::string> Ask(std::string_view question, std::chrono::milliseconds timeout) const;

 private:
  friend class Agent;
  struct Impl;
  explicit Peer(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

// One rank's endpoint, with at most one GPU. Thread-safe. Only Create, Register, Allocate,
// NewPublisher and the destructor block. The destructor cancels what is in flight; pools, peers and
// transfers may outlive it.
class Agent {
 public:
  static Result<Agent> Create(const AgentOptions& options = {});

  Agent(Agent&&) noexcept;
  Agent& operator=(Agent&&) noexcept;
  ~Agent();

  const std::string& address() const;

  // Registers the caller's memory, which must outlive the pool.
  Result<Pool> Register(const Layout& layout, const Buffers& kv, const Buffers& state = {},
                        const PoolOptions& options = {});
  // Allocates zeroed memory, on the current GPU for kDevice, and registers it.
  Result<Pool> Allocate(const Layout& layout, Memory memory, const PoolOptions& options = {});

  Result<Publisher> NewPublisher(const Pool& pool);

  // Starts connecting to the instance whose leader is at `address`.
  Result<Peer> Connect(const std::string& address, const ConnectOptions& options = {});

  // Offers pages under a key. Every rank of the instance sends, and every rank of one other
  // instance receives or releases; either side may come first.
  Result<Transfer> Send(std::string_view key, const Pool& pool, const Selection& selection,
                        const SendOptions& options = {});
  Result<Transfer> Receive(const Peer& peer, std::string_view key, const Pool& pool,
                           const Selection& selection, const ReceiveOptions& options = {});

  // A Send to a node agent or another store, which fetches the request at once. It is OK when the
  // store has it from every rank. If there is no room, each rank's ends with kResourceExhausted.
  Result<Transfer> Park(const Peer& store, std::string_view key, const Pool& pool,
                        const Selection& selection, const SendOptions& options = {});

  // In place of Send: receives of this attempt fail with kAborted and the reason.
  Status Reject(std::string_view key, std::string_view reason, uint64_t attempt = 0);
  // In place of Receive: the sends of this attempt do not wait for this rank.
  Status Release(const Peer& peer, std::string_view key, uint64_t attempt = 0);

  // The transfers that have ended since the last call. `completion_fd` is readable while there are
  // any; do not read it. Until either is first called, a transfer whose result has been read is
  // forgotten with its last handle, so a program that only waits need not drain.
  std::vector<Transfer> Drain();
  int completion_fd() const;

  // For a store. Events make `completion_fd` readable too. An answer has up to 128 MiB.
  std::vector<Event> DrainEvents();
  Status Answer(const Event& event, const Status& status, std::string text = {});

  // Totals since the start, in Prometheus's text format. They name no key.
  std::string Metrics() const;

 private:
  struct Impl;
  explicit Agent(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvhaul

#endif  // KVHAUL_AGENT_H_
