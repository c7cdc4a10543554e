#ifndef KVHAUL_ENGINE_PROTOCOL_PARKING_H_
#define KVHAUL_ENGINE_PROTOCOL_PARKING_H_

#include <memory>
#include <optional>
#include <utility>

#include "engine/protocol/requests.h"

namespace kvhaul::engine {

// Stands between a send to a store and its observer. The send is OK only once the store has said
// that it has the whole request, from every rank.
class Parking final : public Observer {
 public:
  Parking(std::shared_ptr<Observer> observer, absl::AnyInvocable<void()> on_end)
      : observer_(std::move(observer)), on_end_(std::move(on_end)) {}

  bool ended() const { return observer_ == nullptr; }

  // The first one counts.
  void OnAnswer(const absl::Status& answer) {
    if (!answer_) answer_ = answer;
    Settle();
  }

  void OnReceiver(int64_t prefix) override { observer_->OnReceiver(prefix); }
  void OnLayers(int /*layers*/) override {}
  void OnEnd(Outcome outcome) override {
    sent_ = std::move(outcome);
    Settle();
  }

 private:
  void Settle() {
    if (ended() || !sent_ || (sent_->status.ok() && !answer_)) return;
    if (sent_->status.ok()) sent_->status = Spent(*answer_);
    std::exchange(observer_, nullptr)->OnEnd(*std::move(sent_));
    on_end_();
  }

  std::shared_ptr<Observer> observer_;
  absl::AnyInvocable<void()> on_end_;
  std::optional<Outcome> sent_;
  std::optional<absl::Status> answer_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_PARKING_H_
