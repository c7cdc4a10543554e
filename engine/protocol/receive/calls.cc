#include "engine/protocol/receive/calls.h"

#include "engine/protocol/codec.h"
#include "engine/protocol/requests.h"

namespace kvhaul::engine {

void Calls::Post(Link& link, wire::Call call, Duration timeout, Answered done) {
  const uint64_t id = ++last_call_;
  call.set_id(id);
  *link.Post().mutable_call() = std::move(call);
  Open& open = open_.try_emplace(id, timers_, std::move(done)).first->second;
  open.deadline.Start(timeout, [this, id, timeout] {
    Close(id, absl::DeadlineExceededError(
                  absl::StrCat("the store did not answer within ", ToString(timeout))));
  });
}

void Calls::OnAnswer(wire::Answer& answer) {
  if (answer.has_error()) return Close(answer.call(), Decode(answer.error()));
  Close(answer.call(), std::move(*answer.mutable_text()));
}

void Calls::FailAll(const absl::Status& error) {
  while (!open_.empty()) Close(open_.begin()->first, error);
}

void Calls::Close(uint64_t call, absl::StatusOr<std::string> answer) {
  if (auto open = open_.extract(call)) open.mapped().done(std::move(answer));
}

}  // namespace kvhaul::engine
