#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_CALLS_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_CALLS_H_

#include <map>
#include <string>

#include "engine/protocol/link.h"

namespace kvhaul::engine {

using Answered = absl::AnyInvocable<void(absl::StatusOr<std::string>)>;

// The calls to a store that have no answer yet. Each gets one, or an error.
class Calls {
 public:
  explicit Calls(Timers& timers) : timers_(timers) {}

  void Post(Link& link, wire::Call call, Duration timeout, Answered done);
  void OnAnswer(wire::Answer& answer);
  void FailAll(const absl::Status& error);
  bool empty() const { return open_.empty(); }

 private:
  struct Open {
    Open(Timers& timers, Answered done) : deadline(timers), done(std::move(done)) {}

    Timer deadline;
    Answered done;
  };

  void Close(uint64_t call, absl::StatusOr<std::string> answer);

  Timers& timers_;
  uint64_t last_call_ = 0;
  std::map<uint64_t, Open> open_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_CALLS_H_
