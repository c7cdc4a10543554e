#include "transport/ucx/shortcut.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "absl/strings/str_cat.h"
#include "transport/memory/export.h"

namespace kvhaul::transport {
namespace {

constexpr unsigned kActiveMessageId = 0;

// ThreadSanitizer sees that a socket orders what two agents of one process do, but not that UCX's
// shared memory does.
void ShowOrderToSanitizer() {
#ifdef __SANITIZE_THREAD__
  static std::atomic<int> messages;
  ++messages;
#endif
}

ino_t Namespace(const char* path) {
  struct stat file = {};
  stat(path, &file);
  return file.st_ino;
}

}  // namespace

// The queue is System V memory, and the wake-up call an abstract Unix socket.
std::string Shortcut::Neighbourhood() {
  return absl::StrCat(MachineId(), " ", geteuid(), " ", Namespace("/proc/thread-self/ns/ipc"), " ",
                      Namespace("/proc/thread-self/ns/net"));
}

std::unique_ptr<Shortcut> Shortcut::Create(ucp_context_h context, Receiver receiver) {
  auto shortcut = std::make_unique<Shortcut>();
  shortcut->receiver_ = std::move(receiver);
  const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  const ucp_am_handler_param_t handler = {
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = kActiveMessageId,
      .cb =
          [](void* self, const void* header, size_t header_size, void* data, size_t size,
             const ucp_am_recv_param_t* about) {
            if ((about->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) return UCS_OK;
            ShowOrderToSanitizer();
            static_cast<Shortcut*>(self)->receiver_({static_cast<const char*>(header), header_size},
                                                    {static_cast<const char*>(data), size});
            return UCS_OK;
          },
      .arg = shortcut.get()};
  ucp_worker_attr_t about = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  if (context == nullptr || ucp_worker_create(context, &params, &shortcut->worker_) != UCS_OK ||
      ucp_worker_get_efd(shortcut->worker_, &shortcut->events_) != UCS_OK ||
      ucp_worker_set_am_recv_handler(shortcut->worker_, &handler) != UCS_OK ||
      ucp_worker_query(shortcut->worker_, &about) != UCS_OK) {
    return nullptr;
  }
  shortcut->address_.assign(reinterpret_cast<const char*>(about.address), about.address_length);
  ucp_worker_release_address(shortcut->worker_, about.address);
  return shortcut;
}

// No request is ever outstanding, and the endpoint goes with its worker.
Shortcut::~Shortcut() {
  if (worker_ != nullptr) ucp_worker_destroy(worker_);
}

void Shortcut::Connect(const std::string& address) {
  // UCX reads an address without being told its length.
  if (address.size() != address_.size()) return;
  const ucp_ep_params_t params = {
      .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
      .address = reinterpret_cast<const ucp_address_t*>(address.data())};
  if (peer_ == nullptr && ucp_ep_create(worker_, &params, &peer_) != UCS_OK) peer_ = nullptr;
}

bool Shortcut::TrySend(std::string_view header, std::string_view body) const {
  const ucp_request_param_t params = {
      .op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
      .memory_type = UCS_MEMORY_TYPE_HOST};
  ShowOrderToSanitizer();
  return peer_ != nullptr && ucp_am_send_nbx(peer_, kActiveMessageId, header.data(), header.size(),
                                             body.data(), body.size(), &params) == nullptr;
}

}  // namespace kvhaul::transport
