#ifndef KVHAUL_ENGINE_PROTOCOL_TIMERS_H_
#define KVHAUL_ENGINE_PROTOCOL_TIMERS_H_

#include <map>
#include <optional>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "engine/protocol/io.h"

namespace kvhaul::engine {

class Timer;

// The protocol's timers. They fire only within RunDue.
class Timers {
 public:
  explicit Timers(const Io& io) : io_(io) {}

  Time next() const { return queue_.empty() ? Time::max() : queue_.begin()->first; }
  void RunDue();

 private:
  friend class Timer;
  using Queue = std::multimap<Time, std::pair<Timer*, absl::AnyInvocable<void()>>>;

  const Io& io_;
  Queue queue_;
};

// Stops when destroyed, so its action may use its owner. The action may destroy the timer.
class Timer {
 public:
  explicit Timer(Timers& timers) : timers_(timers) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { Stop(); }

  bool running() const { return entry_.has_value(); }

  void Start(Duration delay, absl::AnyInvocable<void()> action) {
    StartAt(timers_.io_.Now() + delay, std::move(action));
  }

  // Runs the action once the current event has been dealt with, unless the timer is running.
  void Soon(absl::AnyInvocable<void()> action) {
    if (!running()) StartAt(Time::min(), std::move(action));
  }

  void Stop() {
    if (entry_) timers_.queue_.erase(*std::exchange(entry_, std::nullopt));
  }

 private:
  void StartAt(Time time, absl::AnyInvocable<void()> action) {
    Stop();
    entry_ = timers_.queue_.emplace(time, std::pair(this, std::move(action)));
  }

  Timers& timers_;
  std::optional<Timers::Queue::iterator> entry_;
};

inline void Timers::RunDue() {
  const Time now = io_.Now();
  while (next() <= now) {
    auto [timer, action] = std::move(queue_.begin()->second);
    timer->Stop();
    action();
  }
}

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_TIMERS_H_
