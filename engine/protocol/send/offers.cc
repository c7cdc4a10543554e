#include "engine/protocol/send/offers.h"

#include <vector>

#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

constexpr size_t kMaxFailures = 16384;

}  // namespace

absl::StatusOr<std::shared_ptr<Offer>> Offers::Open(const Key& key) {
  if (const auto failure = failures_.find(key); failure != failures_.end()) {
    return failure->second.error;
  }
  Live& live = live_[key];
  if (live.offer != nullptr) return live.offer;
  if (unsent_by_age_.size() == kMaxUnsentKeys) {
    unsent_by_age_.front()->Fail(absl::ResourceExhaustedError(
        absl::StrCat("it is the oldest of ", kMaxUnsentKeys, " keys that wait for a send")));
  }
  live.offer = std::make_shared<Offer>(
      context_, key, [this, key](const absl::Status& status) { OnEnd(key, status); });
  live.unsent = unsent_by_age_.insert(unsent_by_age_.end(), live.offer.get());
  return live.offer;
}

Key Offers::KeyFor(std::string_view instance, std::string_view name, uint64_t attempt) const {
  return {std::string(name), attempt, std::string(context_.config.is_store() ? instance : "")};
}

void Offers::Announce(const Key& key) {
  if (!context_.config.is_store()) return;
  Live& live = live_.at(key);
  if (!live.send && !std::exchange(live.announced, true)) Raise(Event::Kind::kWant, key);
}

void Offers::Raise(Event::Kind kind, const Key& key) const {
  context_.config.on_event(
      {.kind = kind, .instance = key.instance, .key = key.name, .attempt = key.attempt});
}

std::shared_ptr<Offer> Offers::OfSend(uint64_t id) const {
  const auto found = by_send_.find(id);
  return found == by_send_.end() ? nullptr : found->second;
}

void Offers::Send(Request send) {
  const absl::StatusOr<std::shared_ptr<Offer>> offer = Open(send.key);
  absl::Status refusal = offer.status();
  if (offer.ok() && (*offer)->has_send()) {
    refusal = absl::AlreadyExistsError(absl::StrCat(send.key.ToString(), " is already on offer"));
  } else if (!offer.ok() && std::exchange(failures_.at(send.key).sent, true)) {
    refusal =
        absl::AlreadyExistsError(absl::StrCat(send.key.ToString(), " has already failed (",
                                              refusal.message(), "); a retry needs a new attempt"));
  }
  if (!refusal.ok()) return send.observer->OnEnd({refusal});
  Live& live = live_.at(send.key);
  live.send = send.id;
  unsent_by_age_.erase(live.unsent);
  by_send_.emplace(send.id, *offer);
  (*offer)->Start(std::move(send));
}

void Offers::OnVerdict(const wire::Verdict& verdict) {
  const Key key = KeyFor(verdict.instance(), verdict.key(), verdict.attempt());
  if (verdict.reminder()) {
    if (const auto live = live_.find(key); live != live_.end())
      live->second.offer->OnReminder(verdict.instance());
    return;
  }
  const auto offer = Open(key);
  if (!offer.ok()) return;
  (*offer)->OnVerdict(std::string(verdict.instance()),
                      {verdict.takers().begin(), verdict.takers().end()},
                      verdict.has_error() ? Decode(verdict.error()) : absl::OkStatus());
}

void Offers::FailSends(const LocalPool& pool, const absl::Status& error) {
  std::vector<std::shared_ptr<Offer>> users;
  for (const auto& [id, offer] : by_send_) {
    if (offer->uses(pool)) users.push_back(offer);
  }
  for (const std::shared_ptr<Offer>& offer : users) offer->Fail(error);
}

void Offers::OnEnd(const Key& key, const absl::Status& status) {
  const Live live = std::move(live_.extract(key).mapped());
  if (live.send) {
    by_send_.erase(*live.send);
  } else {
    unsent_by_age_.erase(live.unsent);
    if (live.announced) Raise(Event::Kind::kWantGone, key);
  }
  if (status.ok()) return;
  failures_by_age_.push_back(
      failures_.emplace(key, Failure{status, context_.io.Now(), live.send.has_value()}).first);
  ForgetOldFailures();
}

void Offers::ForgetOldFailures() {
  while (!failures_by_age_.empty()) {
    const Duration age = context_.io.Now() - failures_by_age_.front()->second.time;
    if (age < kKeyMemory && failures_.size() <= kMaxFailures) {
      forget_.Start(kKeyMemory - age, [this] { ForgetOldFailures(); });
      return;
    }
    failures_.erase(failures_by_age_.front());
    failures_by_age_.pop_front();
  }
}

}  // namespace kvhaul::engine
