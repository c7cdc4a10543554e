#include "transport/ucx/worker.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "transport/ucx/async_pause.h"

namespace kvhaul::transport {
namespace {

// Each is polled on every turn of the loop.
constexpr size_t kMaxShortcuts = 32;

// UCX can have work left, as while an endpoint is wired up, that it sends no event for. So a sleep
// is no longer than the quiet before it.
std::chrono::nanoseconds LongestSleep(std::chrono::nanoseconds quiet) {
  return std::clamp<std::chrono::nanoseconds>(quiet, std::chrono::microseconds(200),
                                              std::chrono::seconds(1));
}

}  // namespace

int UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

// Waking a thread takes tens of microseconds. But with few cores, spinning holds up the real work.
std::chrono::microseconds SpinTime() {
  static const std::chrono::microseconds time(UsableCores() >= 8 ? 2000 : 0);
  return time;
}

absl::StatusOr<std::unique_ptr<Worker>> Worker::Create(std::shared_ptr<UcxContext> context,
                                                       const Address& listen) {
  auto worker = std::make_unique<Worker>(std::move(context));
  KVHAUL_RETURN_IF_ERROR(worker->Open(listen));
  return worker;
}

Worker::Worker(std::shared_ptr<UcxContext> context)
    : context_(std::move(context)), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::Status Worker::Open(const Address& listen) {
  constexpr std::string_view kDoing = "cannot start a UCX worker";
  if (!wake_.valid()) return absl::ErrnoToStatus(errno, kDoing);
  // Serialised, because it is made and destroyed on another thread than the one that drives it.
  const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  KVHAUL_RETURN_IF_ERROR(UcxStatus(ucp_worker_create(context_->get(), &params, &worker_), kDoing));
  KVHAUL_RETURN_IF_ERROR(UcxStatus(ucp_worker_get_efd(worker_, &ucx_events_), kDoing));

  const ucp_am_handler_param_t handler = {
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                    UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
      .id = Endpoint::kActiveMessageId,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb =
          [](void* self, const void* header, size_t header_size, void* data, size_t size,
             const ucp_am_recv_param_t* about) {
            const auto& endpoints = static_cast<Worker*>(self)->endpoints_;
            const bool has_sender = (about->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0;
            const auto sender = has_sender ? endpoints.find(about->reply_ep) : endpoints.end();
            if (sender == endpoints.end()) return UCS_OK;
            return sender->second->OnActiveMessage({static_cast<const char*>(header), header_size},
                                                   data, size, about->recv_attr);
          },
      .arg = this};
  KVHAUL_RETURN_IF_ERROR(UcxStatus(ucp_worker_set_am_recv_handler(worker_, &handler), kDoing));

  const ucp_listener_params_t listening = {
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = {listen.get(), listen.length()},
      .conn_handler = {[](ucp_conn_request_h request, void* self) {
                         auto& worker = *static_cast<Worker*>(self);
                         auto endpoint = std::make_shared<Endpoint>(worker);
                         if (!worker.stopping_) worker.acceptor_(endpoint);
                         if (worker.stopping_ || !endpoint->Accept(request))
                           ucp_listener_reject(worker.listener_, request);
                       },
                       this}};
  const std::string cannot_listen = absl::StrCat("cannot listen on ", listen.name().ToString());
  const ucs_status_t status = ucp_listener_create(worker_, &listening, &listener_);
  if (status == UCS_ERR_BUSY) return absl::UnavailableError(cannot_listen + ": the port is in use");
  KVHAUL_RETURN_IF_ERROR(UcxStatus(status, cannot_listen));
  ucp_listener_attr_t bound = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
  KVHAUL_RETURN_IF_ERROR(UcxStatus(ucp_listener_query(listener_, &bound), cannot_listen));
  port_ = Address(bound.sockaddr).name().port;
  return absl::OkStatus();
}

Worker::~Worker() {
  Stop();
  // A socket that was accepted and has not yet spoken points at its listener until the worker goes.
  const AsyncPause pause;
  if (listener_ != nullptr) ucp_listener_destroy(listener_);
  if (worker_ != nullptr) ucp_worker_destroy(worker_);
}

void Worker::Start(const char* name, Acceptor acceptor, Poller poller) {
  acceptor_ = std::move(acceptor);
  poller_ = std::move(poller);
  thread_ = std::thread([this, name] {
    pthread_setname_np(pthread_self(), name);
    prctl(PR_SET_TIMERSLACK, 1000);  // By default, a short sleep may last 50 microseconds more.
    Run();
  });
}

void Worker::Stop() {
  if (!thread_.joinable()) return;
  Post([this] {
    stopping_ = true;
    for (const auto& entry : endpoints_) Post([endpoint = entry.second] { endpoint->HangUp(); });
  });
  thread_.join();
}

void Worker::Post(Task task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  has_tasks_.store(true, std::memory_order_relaxed);
  if (std::exchange(asleep_, false)) eventfd_write(wake_.get(), 1);
}

void Worker::Remove(ucp_ep_h handle, const Endpoint& endpoint) {
  // UCX may have given the handle to a new endpoint already.
  const auto found = endpoints_.find(handle);
  if (found != endpoints_.end() && found->second.get() == &endpoint) endpoints_.erase(found);
}

std::unique_ptr<Shortcut> Worker::AddShortcut(Shortcut::Receiver receiver) {
  if (shortcuts_.size() == kMaxShortcuts) return nullptr;
  auto shortcut = Shortcut::Create(context_->for_shortcuts(), std::move(receiver));
  if (shortcut != nullptr) shortcuts_.push_back(shortcut.get());
  return shortcut;
}

void Worker::RemoveShortcut(std::unique_ptr<Shortcut> shortcut) {
  std::erase(shortcuts_, shortcut.get());
}

void Worker::After(std::chrono::milliseconds delay, Task task) {
  delayed_.emplace(Clock::now() + delay, std::move(task));
}

void Worker::Run() {
  Clock::time_point last_busy;
  while (!stopping_ || !endpoints_.empty() || has_tasks_.load(std::memory_order_relaxed)) {
    // First, so that a peer's last messages come before the news of its end.
    bool busy = false;
    for (const Shortcut* shortcut : shortcuts_)
      busy |= ucp_worker_progress(shortcut->worker()) != 0;
    busy |= ucp_worker_progress(worker_) != 0;
    busy |= RunTasks();
    Clock::time_point due = poller_ ? poller_() : Clock::time_point::max();
    const Clock::time_point now = Clock::now();
    due = std::min(due, RunDelayed(now));
    if (busy) {
      last_busy = now;
    } else if (due <= now || unsignalled_ > 0 ||
               now - last_busy < (expecting_work_ ? SpinTime() : SpinTime() / 20)) {
      sched_yield();
    } else {
      Sleep(std::min(due - now, LongestSleep(now - last_busy)));
    }
  }
}

bool Worker::RunTasks() {
  if (!has_tasks_.load(std::memory_order_relaxed)) return false;
  {
    const std::scoped_lock lock(mutex_);
    running_.swap(tasks_);
    has_tasks_.store(false, std::memory_order_relaxed);
  }
  for (Task& task : running_) std::exchange(task, nullptr)();
  running_.clear();
  return true;
}

Worker::Clock::time_point Worker::RunDelayed(Clock::time_point now) {
  while (!delayed_.empty() && delayed_.begin()->first <= now) {
    delayed_.extract(delayed_.begin()).mapped()();
  }
  return delayed_.empty() ? Clock::time_point::max() : delayed_.begin()->first;
}

void Worker::Sleep(Clock::duration longest) {
  if (ucp_worker_arm(worker_) != UCS_OK) {  // There is more to do.
    sched_yield();
    return;
  }
  watched_ = {{ucx_events_, POLLIN}, {wake_.get(), POLLIN}};
  for (const Shortcut* shortcut : shortcuts_) {
    if (ucp_worker_arm(shortcut->worker()) != UCS_OK) {
      sched_yield();
      return;
    }
    watched_.push_back({shortcut->events(), POLLIN});
  }
  {
    const std::scoped_lock lock(mutex_);
    if (!tasks_.empty()) return;
    asleep_ = true;
  }
  const timespec timeout = absl::ToTimespec(absl::FromChrono(longest));
  ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  const std::scoped_lock lock(mutex_);
  eventfd_t ignored = 0;
  if (!std::exchange(asleep_, false)) eventfd_read(wake_.get(), &ignored);
}

}  // namespace kvhaul::transport
