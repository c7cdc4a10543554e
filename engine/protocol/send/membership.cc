#include "engine/protocol/send/membership.h"

#include "absl/log/log.h"
#include "engine/limits.h"
#include "engine/protocol/codec.h"

namespace kvhaul::engine {

Membership::Membership(Context& context, Offers& offers)
    : offers_(offers), dialer_(context, context.config.leader, *this) {
  dialer_.Dial();
}

void Membership::SetMember(wire::Member member) {
  member_ = std::move(member);
  if (dialer_.up()) *dialer_.link().Post().mutable_member() = member_;
}

absl::Status Membership::OnUp(Link& link) {
  *link.Post().mutable_member() = member_;
  return absl::OkStatus();
}

absl::Status Membership::OnMessage(Link&, wire::Message& message) {
  if (!message.has_verdict()) return Violation("message ", message.body_case(), " from a leader");
  const wire::Verdict& verdict = message.verdict();
  if (!IsKeyName(verdict.key()) || verdict.instance().size() > kMaxNameBytes ||
      verdict.takers_size() > kMaxRanks) {
    return Violation("a bad verdict");
  }
  offers_.OnVerdict(verdict);
  return absl::OkStatus();
}

void Membership::OnDown(Link&, const absl::Status& cause) {
  // A leader that has not started yet is normal. One that refuses us is not.
  if (!absl::IsUnavailable(cause) && cause != last_refusal_) {
    LOG(ERROR) << "kvhaul cannot join its leader at " << dialer_.address() << ": " << cause;
    last_refusal_ = cause;
  }
  dialer_.Retry();
}

}  // namespace kvhaul::engine
