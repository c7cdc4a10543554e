#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_MEMBERSHIP_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_MEMBERSHIP_H_

#include "engine/protocol/dialer.h"
#include "engine/protocol/send/offers.h"

namespace kvhaul::engine {

// The link from a rank other than 0 to its leader. It keeps trying for as long as the agent lives.
class Membership final : private Link::Owner {
 public:
  Membership(Context& context, Offers& offers);

  void SetMember(wire::Member member);

 private:
  absl::Status OnUp(Link& link) override;
  absl::Status OnMessage(Link& link, wire::Message& message) override;
  void OnDown(Link& link, const absl::Status& cause) override;

  Offers& offers_;
  wire::Member member_;
  absl::Status last_refusal_;
  Dialer dialer_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_MEMBERSHIP_H_
