#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_OFFER_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_OFFER_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "engine/limits.h"
#include "engine/protocol/context.h"
#include "engine/protocol/requests.h"
#include "engine/route/frontier.h"

namespace kvhaul::engine {

// A source remembers as many keys without a send as it could send at once. The oldest make way.
inline constexpr size_t kMaxUnsentKeys = kMaxTransfers;

// One receiving rank's part in an offer.
class Taker {
 public:
  // How many tokens it has already, or why its tokens do not fit those of the send.
  virtual absl::StatusOr<int64_t> PrefixIn(const Request& send) const = 0;
  // The send is there, and these steps may be read. An error fails the offer.
  virtual absl::Status Open(const Request& send, std::span<const Step> steps) = 0;
  virtual void Publish(const Request& send, Step step) = 0;
  // Each of these ends the part.
  virtual void Commit(const std::string& attachment) = 0;
  virtual void Refuse(const absl::Status& error) = 0;

 protected:
  ~Taker() = default;
};

// All that a source rank knows of one key. The send, the takers and the leader's verdict may come
// in any order. It succeeds when every taker that the verdict names has been committed to, and
// fails as a whole when any of them does.
class Offer : public std::enable_shared_from_this<Offer> {
 public:
  // `on_end` runs when the offer is decided, which may be before its gathers are over. It gets what
  // latecomers are to fail with.
  Offer(Context& context, Key key, absl::AnyInvocable<void(const absl::Status&)> on_end);

  bool has_send() const { return send_.has_value(); }
  bool uses(const LocalPool& pool) const { return send_ && send_->pool.get() == &pool; }

  void Start(Request send);
  void Unfence();
  void Extend(std::shared_ptr<const Placement> placement) {
    send_->placement = std::move(placement);
  }
  void Publish(Step step);
  const Frontier& published() const { return published_; }
  void SetAttachment(std::string attachment);
  void Fail(const absl::Status& error);
  // The same, but if no receiver has come, the attempt may be sent again.
  void Withdraw(const absl::Status& error);

  // An error refuses this taker and leaves the offer as it was.
  absl::Status CheckTaker(const std::string& instance, int rank) const;
  void AddTaker(const std::string& instance, int rank, Taker& taker);
  void OnAllRead(int rank, int64_t bytes);
  void OnVerdict(const std::string& instance, std::set<int> takers, const absl::Status& error);
  // A receiver still waits, so the verdict is kept for the send.
  void OnReminder(std::string_view instance);

  // While the result lives, a gather may be reading the pages, so the send does not end.
  std::shared_ptr<void> HoldPages() const { return ending_; }

 private:
  enum class Stage : uint8_t { kWaiting, kReading, kAllRead };
  struct Part {
    Taker* taker;
    Stage stage = Stage::kWaiting;
  };

  void StartExpiry(Duration timeout);
  void ReportPrefix(const Taker& taker) const;
  void Advance();
  void End(const absl::Status& status, bool spent = true);
  absl::Status Expired() const;

  Key key_;
  absl::AnyInvocable<void(const absl::Status&)> on_end_;
  bool ended_ = false;
  std::optional<Request> send_;
  Frontier published_;
  std::shared_ptr<Ending> ending_;
  std::string instance_;  // Of the takers, once one has come.
  std::map<int, Part> parts_;
  std::set<int> served_;
  std::optional<std::set<int>> expected_;
  bool overdue_ = false;
  Timer expiry_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_OFFER_H_
