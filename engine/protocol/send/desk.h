#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_DESK_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_DESK_H_

#include <map>
#include <string>

#include "engine/protocol/link.h"
#include "engine/protocol/requests.h"

namespace kvhaul::engine {

// The calls that wait for a store's answer. Those of an instance's ranks about one key become one
// event, so that they all get the same answer.
class Desk {
 public:
  explicit Desk(Context& context) : context_(context) {}

  absl::Status OnCall(Link& link, const wire::Call& call);
  void Answer(uint64_t event, const absl::StatusOr<std::string>& answer);
  void OnDown(const Link& link);

 private:
  struct Caller {
    Link* link;
    uint64_t call;
  };
  using Callers = std::map<int, Caller>;  // By rank.

  struct Gathering {
    explicit Gathering(Timers& timers) : expiry(timers) {}

    Callers callers;
    int64_t prefix = 0;
    Timer expiry;
  };

  absl::Status CheckRoom(const Link& link, const wire::Call& call) const;
  void Gather(Link& link, const wire::Call& call);
  void Raise(Event event, Callers callers);
  static void Reply(Caller caller, const absl::StatusOr<std::string>& answer);

  Context& context_;
  std::map<Key, Gathering> gatherings_;
  std::map<uint64_t, Callers> raised_;  // By event.
  uint64_t last_event_ = 0;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_DESK_H_
