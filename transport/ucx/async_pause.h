#ifndef KVHAUL_TRANSPORT_UCX_ASYNC_PAUSE_H_
#define KVHAUL_TRANSPORT_UCX_ASYNC_PAUSE_H_

#include <sys/eventfd.h>
#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>

#include <future>

#include "base/descriptor.h"

namespace kvhaul::transport {

// While this lives, UCX's one event thread is held in a handler of ours, and so runs no other.
class AsyncPause {
 public:
  AsyncPause() {
    held_ = signal_.valid() &&
            ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_MUTEX, signal_.get(),
                                        UCS_EVENT_SET_EVREAD, Hold, this, nullptr) == UCS_OK;
    if (held_) entered_.get_future().wait();
  }
  AsyncPause(const AsyncPause&) = delete;
  AsyncPause& operator=(const AsyncPause&) = delete;

  ~AsyncPause() {
    if (!held_) return;
    released_.set_value();
    ucs_async_remove_handler(signal_.get(), /*sync=*/1);
  }

 private:
  static void Hold(int fd, ucs_event_set_types_t, void* argument) {
    eventfd_t count = 0;
    if (eventfd_read(fd, &count) != 0) return;
    auto& self = *static_cast<AsyncPause*>(argument);
    self.entered_.set_value();
    self.released_.get_future().wait();
  }

  Descriptor signal_{eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::promise<void> entered_;
  std::promise<void> released_;
  bool held_ = false;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_ASYNC_PAUSE_H_
