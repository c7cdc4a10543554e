#ifndef KVHAUL_ENGINE_PROTOCOL_LINK_H_
#define KVHAUL_ENGINE_PROTOCOL_LINK_H_

#include <deque>
#include <memory>
#include <string>

#include "engine/protocol/context.h"
#include "engine/protocol/proof.h"

namespace kvhaul::engine {

// Whether an address stands for every interface of its machine.
inline bool IsWildcard(std::string_view address) {
  return address.starts_with("0.0.0.0:") || address.starts_with("[::]:");
}

// Messages between two agents, over a channel: the greeting and its proofs, batching and
// heartbeats.
class Link final : private Channel::Listener {
 public:
  class Owner {
   public:
    // The peer has said who it is, and has the token. An error from either of these fails the link.
    virtual absl::Status OnUp(Link& link) = 0;
    virtual absl::Status OnMessage(Link& link, wire::Message& message) = 0;
    // The only one of these that may destroy the link, and it must.
    virtual void OnDown(Link& link, const absl::Status& cause) = 0;

   protected:
    ~Owner() = default;
  };

  Link(Context& context, std::unique_ptr<Channel> channel, LinkEnd end, Owner& owner);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();  // Sends what is queued, and says goodbye.

  bool up() const { return admitted_ && failure_.ok(); }
  const wire::Hello& peer() const { return peer_; }
  std::string peer_name() const;
  bool same_machine() const { return peer_.machine() == context_.config.machine; }
  Channel& channel() const { return *channel_; }

  // A message to fill in. All that one event gives rise to leaves in one envelope.
  wire::Message& Post();

  // Runs `alive` once the peer has answered a call made now, and never if the link fails first.
  void Ping(absl::AnyInvocable<void()> alive);

  // Fails the link unless `watch` is stopped in time. Heartbeats do not prove the data lanes.
  void AwaitData(Timer& watch);

  // Nothing more is heard or sent, and the owner soon gets OnDown.
  void Fail(absl::Status cause);

 private:
  void OnEnvelope(std::string_view bytes) override;
  void OnLost(absl::Status cause) override { Fail(std::move(cause)); }
  absl::Status Dispatch(wire::Message& message);
  absl::Status Greet(const wire::Message& message);
  absl::Status Verify(const wire::Message& message);
  void PostProof();
  void Flush();
  void Beat();
  absl::Status OnPong();

  Context& context_;
  std::unique_ptr<Channel> channel_;
  LinkEnd end_;
  Owner& owner_;
  std::string challenge_;
  wire::Hello peer_;
  bool greeted_ = false;
  bool admitted_ = false;
  absl::Status failure_;
  wire::Envelope outbox_;
  int silent_beats_ = 0;
  std::deque<absl::AnyInvocable<void()>> pings_;
  Timer flush_;
  Timer heartbeat_;
  Timer down_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_LINK_H_
