// Preloaded in the guest. A NIC reports once that a queue pair has drained, but Soft-RoCE repeats
// the event. UCX 1.22 then frees the queue pair twice and crashes (mended by its commit 035e0955).

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <mutex>
#include <set>
#include <utility>

namespace {

// UCX loads the library privately, so RTLD_NEXT would not find it.
template <typename Function>
Function* OfVerbs(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name));
}

// Soft-RoCE does not soon use a number again.
bool IsRepeated(const ibv_async_event& event) {
  static std::mutex mutex;
  static auto& drained = *new std::set<std::pair<const ibv_device*, uint32_t>>;
  if (event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED) return false;
  const std::scoped_lock lock(mutex);
  return !drained.emplace(event.element.qp->context->device, event.element.qp->qp_num).second;
}

}  // namespace

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  static auto* const get = OfVerbs<decltype(ibv_get_async_event)>("ibv_get_async_event");
  static auto* const acknowledge = OfVerbs<decltype(ibv_ack_async_event)>("ibv_ack_async_event");
  const int result = get(context, event);
  if (result != 0 || !IsRepeated(*event)) return result;
  acknowledge(event);
  errno = EAGAIN;
  return -1;
}
