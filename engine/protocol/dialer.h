#ifndef KVHAUL_ENGINE_PROTOCOL_DIALER_H_
#define KVHAUL_ENGINE_PROTOCOL_DIALER_H_

#include <algorithm>
#include <memory>
#include <string>

#include "engine/protocol/link.h"

namespace kvhaul::engine {

// The calling end of a link, which can try again.
class Dialer {
 public:
  Dialer(Context& context, std::string address, Link::Owner& owner)
      : context_(context), address_(std::move(address)), owner_(owner), retry_(context.timers) {}

  const std::string& address() const { return address_; }
  bool up() const { return link_ != nullptr && link_->up(); }
  Link& link() const { return *link_; }

  // Does nothing if there is a link, or a retry is due.
  void Dial() {
    if (link_ != nullptr || retry_.running()) return;
    const Time now = context_.io.Now();
    if (now < not_before_) return retry_.Start(not_before_ - now, [this] { Dial(); });
    dialled_ = now;
    link_ = std::make_unique<Link>(context_, context_.io.Dial(address_), LinkEnd::kCaller, owner_);
  }

  void HangUp() {
    link_.reset();
    retry_.Stop();
    pause_ = kFirstPause;
    not_before_ = {};
  }

  // Drops a link that was up. One that has not lasted counts as a failed try.
  void Drop() { context_.io.Now() - dialled_ < kLongestPause ? BackOff() : HangUp(); }

  // Drops the link, and dials again after a pause that grows until HangUp.
  void Retry() {
    BackOff();
    Dial();
  }

 private:
  static constexpr Duration kFirstPause = std::chrono::milliseconds(10);
  static constexpr Duration kLongestPause = std::chrono::milliseconds(320);

  void BackOff() {
    link_.reset();
    not_before_ = context_.io.Now() + pause_;
    pause_ = std::min(2 * pause_, kLongestPause);
  }

  Context& context_;
  std::string address_;
  Link::Owner& owner_;
  std::unique_ptr<Link> link_;
  Duration pause_ = kFirstPause;
  Time dialled_;
  Time not_before_;
  Timer retry_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_DIALER_H_
