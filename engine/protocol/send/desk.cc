#include "engine/protocol/send/desk.h"

#include <algorithm>

#include "engine/limits.h"
#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

bool IsValid(const wire::Call::Park& park) {
  return IsKeyName(park.key()) && park.leader().size() <= kMaxNameBytes && park.prefix() >= 0 &&
         park.prefix() <= park.tokens() && park.tokens() <= kMaxTokens && park.timeout_ms() > 0 &&
         std::chrono::milliseconds(park.timeout_ms()) <= kLongestTimeout;
}

}  // namespace

absl::Status Desk::OnCall(Link& link, const wire::Call& call) {
  if (call.has_park() ? !IsValid(call.park()) : call.question().size() > kMaxQuestionBytes) {
    return Violation("a bad call");
  }
  const Caller caller = {&link, call.id()};
  if (const absl::Status refusal = CheckRoom(link, call); !refusal.ok()) {
    Reply(caller, refusal);
  } else if (call.has_park()) {
    Gather(link, call);
  } else {
    Raise({.kind = Event::Kind::kQuestion,
           .instance = std::string(link.peer().instance()),
           .question = std::string(call.question())},
          {{0, caller}});
  }
  return absl::OkStatus();
}

absl::Status Desk::CheckRoom(const Link& link, const wire::Call& call) const {
  if (!context_.config.is_store()) {
    return absl::FailedPreconditionError(
        absl::StrCat(Quoted(context_.config.instance), " is not a node agent or another store"));
  }
  if (gatherings_.size() + raised_.size() >= kMaxTransfers) {
    return absl::ResourceExhaustedError(absl::StrCat(kMaxTransfers, " calls wait for the store"));
  }
  if (IsWildcard(call.park().leader()) && !link.same_machine()) {
    return absl::FailedPreconditionError(
        absl::StrCat("a store on another machine cannot fetch from ", Quoted(call.park().leader()),
                     "; set AgentOptions::advertise"));
  }
  return absl::OkStatus();
}

void Desk::Gather(Link& link, const wire::Call& call) {
  const wire::Hello& peer = link.peer();
  const wire::Call::Park& park = call.park();
  const Key key = {std::string(park.key()), park.attempt(), std::string(peer.instance())};
  const auto entry = gatherings_.try_emplace(key, context_.timers).first;
  Gathering& gathering = entry->second;
  gathering.callers[peer.rank()] = {&link, call.id()};
  gathering.prefix = std::max(gathering.prefix, park.prefix());
  const std::chrono::milliseconds timeout(park.timeout_ms());
  if (std::ssize(gathering.callers) < peer.ranks()) {
    gathering.expiry.Start(timeout, [this, entry] { gatherings_.erase(entry); });
    return;
  }
  Raise({.kind = Event::Kind::kOffer,
         .instance = key.instance,
         .key = key.name,
         .attempt = key.attempt,
         .leader = std::string(park.leader()),
         .tokens = park.tokens(),
         .prefix = std::min(gathering.prefix, park.tokens()),
         .timeout = timeout},
        std::move(gathering.callers));
  gatherings_.erase(entry);
}

void Desk::Raise(Event event, Callers callers) {
  event.id = ++last_event_;
  raised_.emplace(event.id, std::move(callers));
  context_.config.on_event(std::move(event));
}

void Desk::Answer(uint64_t event, const absl::StatusOr<std::string>& answer) {
  const auto raised = raised_.extract(event);
  if (raised.empty()) return;
  for (const auto& [rank, caller] : raised.mapped()) Reply(caller, answer);
}

void Desk::Reply(Caller caller, const absl::StatusOr<std::string>& answer) {
  wire::Answer& message = *caller.link->Post().mutable_answer();
  message.set_call(caller.call);
  answer.ok() ? message.set_text(*answer) : Encode(answer.status(), *message.mutable_error());
}

void Desk::OnDown(const Link& link) {
  const auto is_left_empty = [&](Callers& callers) {
    std::erase_if(callers, [&](const auto& entry) { return entry.second.link == &link; });
    return callers.empty();
  };
  for (auto next = gatherings_.begin(); next != gatherings_.end();) {
    next = is_left_empty(next->second.callers) ? gatherings_.erase(next) : std::next(next);
  }
  for (auto next = raised_.begin(); next != raised_.end();) {
    next = is_left_empty(next->second) ? raised_.erase(next) : std::next(next);
  }
}

}  // namespace kvhaul::engine
