#include "engine/agent/ledger.h"

#include <sched.h>
#include <sys/eventfd.h>

#include "engine/limits.h"
#include "transport/ucx/worker.h"

namespace kvhaul::engine {

Record::Record(std::shared_ptr<Ledger> ledger, uint64_t peer, const Request& request,
               const RegisteredPool& pool)
    : layout(pool.layout),
      pool_kind(pool.kind),
      ledger_(std::move(ledger)),
      id_(request.id),
      peer_(peer),
      key_(request.key),
      awaits_attachment_(peer == kNoPeer && !request.attachment),
      trace_(peer == kNoPeer ? "send" : "receive",
             pool.layout->RequestBytes(request.placement->tokens)) {
  if (request.placement->reach == kNoTokens) streamed_pages = request.placement;
}

std::optional<int64_t> Record::receiver_prefix() const {
  const int64_t prefix = receiver_prefix_;
  return prefix == INT64_MAX ? std::nullopt : std::optional(prefix);
}

void Record::OnReceiver(int64_t prefix) {
  receiver_prefix_ = std::min<int64_t>(receiver_prefix_, prefix);
}

void Record::OnEnd(Outcome outcome) {
  trace_.End();
  outcome_ = std::move(outcome);
  elapsed_ = std::chrono::steady_clock::now() - start_;
  {
    // Whoever sees the end finds the key free and the transfer ready to drain.
    const std::scoped_lock lock(ledger_->mutex_);
    ledger_->live_.erase({peer_, key_});
    ledger_->any_live_ = !ledger_->live_.empty();
    ledger_->meters_.Count(peer_ == kNoPeer, outcome_, elapsed_);
    ledger_->ended_.emplace(id_, shared_from_this());
    ended_.store(true, std::memory_order_release);
    ledger_->Signal();
  }
  progress_.notify_all();
}

void Record::OnLayers(int layers) {
  landed_layers_ = layers;
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(ledger_->mutex_);
  progress_.notify_all();
}

void Record::WaitUntil(absl::FunctionRef<bool()> done, Duration patience) {
  if (done() || patience <= Duration::zero()) return;
  const Time start = std::chrono::steady_clock::now();
  const Time stop_spinning = start + std::min<Duration>(patience, transport::SpinTime());
  for (; std::chrono::steady_clock::now() < stop_spinning; sched_yield()) {
    if (done()) return;
  }
  std::unique_lock lock(ledger_->mutex_);
  ++sleepers_;
  progress_.wait_until(lock, start + std::min<Duration>(patience, kLongestTimeout), done);
  --sleepers_;
}

void Record::AwaitLayer(int layer) {
  WaitUntil([&] { return landed_layers_ > layer || outcome() != nullptr; }, Duration::max());
}

const Outcome* Record::Await(Duration patience) {
  WaitUntil([this] { return outcome() != nullptr; }, patience);
  const Outcome* result = outcome();
  if (result != nullptr) read_ = true;
  return result;
}

void Record::Drop() {
  if (!read_ || ledger_->watched_) return;
  const std::scoped_lock lock(ledger_->mutex_);
  ledger_->ended_.erase(id_);
  ledger_->Signal();
}

Ledger::Ledger() : signal_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::Status Ledger::Admit(const Record& record) {
  const std::scoped_lock lock(mutex_);
  if (live_.size() >= kMaxTransfers) {
    return absl::ResourceExhaustedError(
        absl::StrCat("an agent has at most ", kMaxTransfers, " transfers at once"));
  }
  any_live_ = true;
  if (live_.emplace(record.peer(), record.key()).second) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(record.key().ToString(), " is still in use"));
}

std::vector<std::shared_ptr<Record>> Ledger::Drain() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Record>> records;
  records.reserve(ended_.size());
  for (auto& [id, record] : ended_) records.push_back(std::move(record));
  ended_.clear();
  Signal();
  return records;
}

void Ledger::Raise(Event event) {
  const std::scoped_lock lock(mutex_);
  events_.push_back(std::move(event));
  Signal();
}

std::vector<Event> Ledger::DrainEvents() {
  const std::scoped_lock lock(mutex_);
  std::vector<Event> events = std::exchange(events_, {});
  Signal();
  return events;
}

Meters Ledger::meters() {
  const std::scoped_lock lock(mutex_);
  meters_.live = std::ssize(live_);
  return meters_;
}

void Ledger::Signal() {
  const bool any = !ended_.empty() || !events_.empty();
  if (std::exchange(signalled_, any) == any) return;
  eventfd_t count = 1;
  any ? eventfd_write(signal_.get(), count) : eventfd_read(signal_.get(), &count);
}

}  // namespace kvhaul::engine
