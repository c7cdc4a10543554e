#include "engine/protocol/send/offer.h"

#include <algorithm>

namespace kvhaul::engine {

Offer::Offer(Context& context, Key key, absl::AnyInvocable<void(const absl::Status&)> on_end)
    : key_(std::move(key)), on_end_(std::move(on_end)), expiry_(context.timers) {
  StartExpiry(kKeyMemory);
}

void Offer::StartExpiry(Duration timeout) {
  overdue_ = false;
  expiry_.Start(timeout, [this] {
    overdue_ = true;
    Advance();
  });
}

void Offer::Start(Request send) {
  send_ = std::move(send);
  ending_ = std::make_shared<Ending>(*send_);
  for (const auto& [rank, part] : parts_) ReportPrefix(*part.taker);
  published_.Advance(
      {send_->pool->layout->layers, std::min(send_->placement->reach, send_->placement->tokens)});
  StartExpiry(send_->timeout);
  Advance();
}

void Offer::Unfence() {
  send_->fenced = false;
  Advance();
}

void Offer::Publish(Step step) {
  if (published_.Advance(step).empty()) return;
  for (const auto& [rank, part] : parts_) {
    if (part.stage == Stage::kReading) part.taker->Publish(*send_, step);
  }
}

void Offer::SetAttachment(std::string attachment) {
  send_->attachment = std::move(attachment);
  Advance();
}

absl::Status Offer::CheckTaker(const std::string& instance, int rank) const {
  if (!instance_.empty() && instance_ != instance) {
    return absl::AlreadyExistsError(
        absl::StrCat(key_.ToString(), " is being taken by ", Quoted(instance_)));
  }
  if (parts_.contains(rank) || served_.contains(rank)) {
    return absl::AlreadyExistsError(absl::StrCat("rank ", rank, " has already asked for ",
                                                 key_.ToString(), "; a retry needs a new attempt"));
  }
  return absl::OkStatus();
}

void Offer::AddTaker(const std::string& instance, int rank, Taker& taker) {
  instance_ = instance;
  parts_.emplace(rank, Part{&taker});
  if (send_) ReportPrefix(taker);
  Advance();
}

// A bad one fails the offer when the taker is opened.
void Offer::ReportPrefix(const Taker& taker) const {
  if (const absl::StatusOr<int64_t> prefix = taker.PrefixIn(*send_); prefix.ok())
    send_->observer->OnReceiver(*prefix);
}

void Offer::OnAllRead(int rank, int64_t bytes) {
  parts_.at(rank).stage = Stage::kAllRead;
  ending_->outcome.bytes += bytes;
  Advance();
}

void Offer::OnVerdict(const std::string& instance, std::set<int> takers,
                      const absl::Status& error) {
  if (!instance_.empty() && instance_ != instance) return;
  instance_ = instance;
  if (!error.ok()) return Fail(error);
  if (!expected_) expected_ = std::move(takers);
  Advance();
}

void Offer::OnReminder(std::string_view instance) {
  if (!send_ && instance == instance_) StartExpiry(kKeyMemory);
}

void Offer::Advance() {
  for (auto next = parts_.begin(); next != parts_.end() && send_ && !send_->fenced;) {
    const auto [rank, part] = *next++;
    if (part.stage == Stage::kWaiting) {
      parts_.at(rank).stage = Stage::kReading;
      if (const absl::Status status = part.taker->Open(*send_, published_.steps()); !status.ok())
        return Fail(status);
    } else if (part.stage == Stage::kAllRead && send_->attachment) {
      parts_.erase(rank);
      served_.insert(rank);
      part.taker->Commit(*send_->attachment);
    }
  }
  if (!parts_.empty()) return;
  if (send_ && expected_ && std::ranges::includes(served_, *expected_))
    return End(absl::OkStatus());
  if (overdue_) Fail(Expired());
}

absl::Status Offer::Expired() const {
  const std::string who =
      instance_.empty() ? "no receiver" : absl::StrCat("not every rank of ", Quoted(instance_));
  return absl::DeadlineExceededError(absl::StrCat("the offer expired: ", who, " came within ",
                                                  ToString(send_ ? send_->timeout : kKeyMemory)));
}

void Offer::Fail(const absl::Status& error) {
  if (ended_) return;
  const std::shared_ptr<Offer> self = shared_from_this();
  const absl::Status spent = Spent(error);
  for (const auto& [rank, part] : std::exchange(parts_, {})) part.taker->Refuse(spent);
  End(spent);
}

void Offer::Withdraw(const absl::Status& error) {
  instance_.empty() ? End(error, /*spent=*/false) : Fail(error);
}

void Offer::End(const absl::Status& status, bool spent) {
  const std::shared_ptr<Offer> self = shared_from_this();
  ended_ = true;
  expiry_.Stop();
  on_end_(spent ? status : absl::OkStatus());
  if (ending_ != nullptr) ending_->outcome.status = status;
  send_.reset();
  ending_.reset();
}

}  // namespace kvhaul::engine
