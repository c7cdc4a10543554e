#ifndef KVHAUL_TRANSPORT_UCX_SHORTCUT_H_
#define KVHAUL_TRANSPORT_UCX_SHORTCUT_H_

#include <ucp/api/ucp.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"

namespace kvhaul::transport {

// Shared memory between the two ends of one connection, which saves its short messages the system
// calls of a socket. It notices no failure; the connection's endpoint does.
//
// It has a UCX worker of its own. All senders to a worker share one queue, and one that dies or
// freezes between taking a place there and filling it blocks the others for good.
class Shortcut {
 public:
  // Runs inside UCX's callback.
  using Receiver = absl::AnyInvocable<void(std::string_view header, std::string_view body)>;

  // The same for two processes only if they can share a queue and wake each other.
  static std::string Neighbourhood();
  // Null if it cannot be had.
  static std::unique_ptr<Shortcut> Create(ucp_context_h context, Receiver receiver);

  Shortcut() = default;
  Shortcut(const Shortcut&) = delete;
  Shortcut& operator=(const Shortcut&) = delete;
  ~Shortcut();

  ucp_worker_h worker() const { return worker_; }
  int events() const { return events_; }
  const std::string& address() const { return address_; }

  void Connect(const std::string& address);
  // Sends at once, or not at all: the message may be too long, or the queue full.
  bool TrySend(std::string_view header, std::string_view body) const;

 private:
  Receiver receiver_;
  ucp_worker_h worker_ = nullptr;
  int events_ = -1;
  std::string address_;
  ucp_ep_h peer_ = nullptr;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_SHORTCUT_H_
