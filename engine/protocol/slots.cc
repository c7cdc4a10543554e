#include "engine/protocol/slots.h"

namespace kvhaul::engine {

Slots::Slots(int first, int count, Timers& timers) : count_(count), grant_(timers) {
  for (int i = count - 1; i >= 0; --i) free_.push_back(first + i);
}

void Slots::Request(const std::string& peer, std::weak_ptr<const void> asker,
                    absl::AnyInvocable<void(Lease)> granted) {
  waiters_.push_back({peer, std::move(asker), std::move(granted)});
  grant_.Soon([this] { Grant(); });
}

void Slots::Grant() {
  for (auto waiter = waiters_.begin(); waiter != waiters_.end() && !free_.empty();) {
    if (!waiter->asker.expired()) {
      const auto held = held_.find(waiter->peer);
      if (held != held_.end() && held->second >= 2 * std::ssize(free_)) {
        ++waiter;
        continue;
      }
      waiter->granted(Lend(waiter->peer));
    }
    waiter = waiters_.erase(waiter);
  }
}

Slots::Lease Slots::Lend(const std::string& peer) {
  const auto account = held_.try_emplace(peer).first;
  ++account->second;
  const auto give_back = [this, account](const Loan* loan) {
    free_.push_back(loan->slot);
    delete loan;
    if (--account->second == 0) held_.erase(account);
    if (!waiters_.empty()) grant_.Soon([this] { Grant(); });
  };
  const int slot = free_.back();
  free_.pop_back();
  return {new Loan{slot}, give_back};
}

}  // namespace kvhaul::engine
