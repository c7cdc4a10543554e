// What the agent asks of the protocol, and hears back.

#ifndef KVHAUL_ENGINE_PROTOCOL_REQUESTS_H_
#define KVHAUL_ENGINE_PROTOCOL_REQUESTS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "engine/layout/placement.h"
#include "engine/limits.h"
#include "engine/protocol/io.h"
#include "engine/status.h"
#include "kvhaul/transfer.h"

namespace kvhaul::engine {

// One try at moving one request.
struct Key {
  std::string name;
  uint64_t attempt = 0;
  std::string instance;  // Only on a store, where each peer has attempts of its own.

  std::string ToString() const { return absl::StrCat("attempt ", attempt, " of ", Quoted(name)); }
  auto operator<=>(const Key&) const = default;
};

inline bool IsKeyName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes;
}

// How long a source remembers what was said of a key that it has no send for.
inline constexpr Duration kKeyMemory = std::chrono::minutes(10);

inline std::string ToString(Duration duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

struct Outcome {
  absl::Status status;
  std::string attachment;
  int64_t bytes = 0;
  std::vector<PathStats> paths;
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void OnReceiver(int64_t prefix) = 0;
  // This many of the first layers have landed.
  virtual void OnLayers(int layers) = 0;
  // Once, when nothing can touch the pages any more.
  virtual void OnEnd(Outcome outcome) = 0;
};

// A send or a receive.
struct Request {
  uint64_t id = 0;  // Never used twice by an agent.
  Key key;
  std::shared_ptr<const LocalPool> pool;
  std::shared_ptr<const Placement> placement;
  Duration timeout{};
  bool fenced = false;                    // The pages must not be touched until Unfence.
  std::optional<std::string> attachment;  // Of a send, unless it comes late.
  std::shared_ptr<Observer> observer;
};

// The end of a transfer. Work that touches its pages holds a reference, and the observer hears of
// the outcome when the last one goes.
class Ending {
 public:
  explicit Ending(const Request& request) : observer_(request.observer), pool_(request.pool) {}
  Ending(const Ending&) = delete;
  Ending& operator=(const Ending&) = delete;
  ~Ending() { observer_->OnEnd(std::move(outcome)); }

  Outcome outcome;

 private:
  std::shared_ptr<Observer> observer_;
  std::shared_ptr<const LocalPool> pool_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_REQUESTS_H_
