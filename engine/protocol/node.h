#ifndef KVHAUL_ENGINE_PROTOCOL_NODE_H_
#define KVHAUL_ENGINE_PROTOCOL_NODE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/protocol/context.h"
#include "engine/protocol/parking.h"
#include "engine/protocol/receive/remote.h"
#include "engine/protocol/requests.h"
#include "engine/protocol/send/server.h"

namespace kvhaul::engine {

// The whole protocol of one agent: a state machine with no I/O, thread or clock of its own. After
// any call, or any callback from Io, its driver calls RunDue, and again by next_due.
//
// To shut down: remove every pool and wait until each is released, call Close, and keep the node
// until Io has run its last callback.
class Node {
 public:
  Node(Io& io, NodeConfig config);
  ~Node();

  void RunDue() { context_.timers.RunDue(); }
  Time next_due() const { return context_.timers.next(); }
  int slots_in_use() const { return context_.send_slots.lent() + context_.receive_slots.lent(); }

  void Accept(std::unique_ptr<Channel> channel);
  void Close();

  void OnGpuAdded();
  void AddPool(const LocalPool& pool) { server_->AddPool(pool); }
  // Fails its transfers. The node's references to it go once nothing can touch it.
  void RemovePool(const LocalPool& pool, const absl::Status& cause);

  void AddPeer(uint64_t peer, std::string address, Duration patience);
  void Describe(uint64_t peer, Remote::Described done);
  void RemovePeer(uint64_t peer);  // Once its receives are decided.

  void Send(Request request);
  void Park(uint64_t store, Request request);
  void Receive(uint64_t peer, Request request);
  void Reject(const Key& key, const absl::Status& reason);
  void Release(uint64_t peer, const Key& key);

  void Ask(uint64_t store, std::string question, Duration timeout, Answered done);
  void Answer(uint64_t event, const absl::StatusOr<std::string>& answer);

  bool IsSending(uint64_t transfer) const { return offers_.OfSend(transfer) != nullptr; }

  // These do nothing for a transfer that is decided.
  // A step may be published once the send has a placement that reaches it.
  void Extend(uint64_t transfer, std::shared_ptr<const Placement> placement);
  void Publish(uint64_t transfer, Step step);
  void Unfence(uint64_t transfer);
  void SetAttachment(uint64_t transfer, std::string attachment);
  void Fail(uint64_t transfer, const absl::Status& error);

 private:
  struct Peer {
    std::unique_ptr<Remote> remote;
    int receives = 0;
    bool removed = false;
  };

  std::shared_ptr<engine::Receive> FindReceive(uint64_t transfer) const;
  void SweepPeers();

  Context context_;
  std::map<uint64_t, std::shared_ptr<Parking>> parkings_;
  Offers offers_;
  std::optional<Server> server_;
  std::map<uint64_t, std::shared_ptr<engine::Receive>> receives_;
  std::map<uint64_t, Peer> peers_;
  Timer sweep_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_NODE_H_
