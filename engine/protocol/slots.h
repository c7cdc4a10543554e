#ifndef KVHAUL_ENGINE_PROTOCOL_SLOTS_H_
#define KVHAUL_ENGINE_PROTOCOL_SLOTS_H_

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "engine/protocol/timers.h"

namespace kvhaul::engine {

// Lends out a fixed number of staging slots, in the order asked. A peer gets another only while it
// holds fewer than twice as many as are free, so a slow or frozen one leaves some for the rest.
class Slots {
 public:
  struct Loan {
    int slot;
  };
  // The slot comes back when the last copy is gone.
  using Lease = std::shared_ptr<const Loan>;

  Slots(int first, int count, Timers& timers);

  // `granted` runs later, unless `asker` has expired by then.
  void Request(const std::string& peer, std::weak_ptr<const void> asker,
               absl::AnyInvocable<void(Lease)> granted);

  int lent() const { return count_ - free_.size(); }

 private:
  struct Waiter {
    std::string peer;
    std::weak_ptr<const void> asker;
    absl::AnyInvocable<void(Lease)> granted;
  };

  void Grant();
  Lease Lend(const std::string& peer);

  int count_;
  std::vector<int> free_;  // A stack, since the last slot used is the warmest in the cache.
  std::map<std::string, int> held_;
  std::list<Waiter> waiters_;
  Timer grant_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SLOTS_H_
