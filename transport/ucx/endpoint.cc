#include "transport/ucx/endpoint.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "transport/ucx/worker.h"

namespace kvhaul::transport {
namespace {

constexpr uint32_t kChunk = UINT32_MAX;
constexpr uint32_t kBye = UINT32_MAX - 1;
constexpr uint32_t kHello = UINT32_MAX - 2;     // The first message. It has the neighbourhood.
constexpr uint32_t kShortcut = UINT32_MAX - 3;  // Its address.

// Limits on what has arrived and has not been handed on, and so on one message too.
constexpr size_t kMaxBytesOfStranger = size_t{64} << 10;
constexpr size_t kMaxBytes = size_t{256} << 20;
constexpr size_t kBytesBesideBody = 128;

constexpr std::chrono::milliseconds kLinger(500);

struct Header {
  uint64_t number;  // A message's place in the order, or a chunk's id.
  uint64_t kind;
};

// One of no kind if it is malformed.
Header Parse(std::string_view bytes) {
  Header header = {0, UINT64_MAX};
  if (bytes.size() == sizeof(header)) std::memcpy(&header, bytes.data(), sizeof(header));
  return header;
}

ucp_request_param_t ParamsFor(void* operation, const Buffer& buffer) {
  ucp_request_param_t params = {
      .op_attr_mask =
          UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
      .user_data = operation,
      .memory_type = buffer.on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST,
      .memh = buffer.registration};
  if (buffer.registration != nullptr) params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  return params;
}

}  // namespace

// One or more UCX requests, and all that must outlive them.
struct Endpoint::Operation {
  static void OnSent(void* request, ucs_status_t status, void* self) {
    ucp_request_free(request);
    auto* operation = static_cast<Operation*>(self);
    operation->endpoint->Release(operation, status);
  }
  static void OnReceived(void* request, ucs_status_t status, size_t, void* self) {
    OnSent(request, status, self);
  }

  std::shared_ptr<Endpoint> endpoint;
  size_t bytes;
  Completion done;
  int references = 1;  // Its requests, and the call that is posting them.
  ucs_status_t status = UCS_OK;
  bool unsignalled = false;
  Header header = {};
  std::string body;
  std::vector<ucp_rkey_h> keys;
};

void Endpoint::Dial(const Address& address) {
  if (state_ != State::kNew) return;
  Open({.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
        .sockaddr = {address.get(), address.length()}});
}

bool Endpoint::Accept(ucp_conn_request_h request) {
  if (state_ != State::kNew) return false;
  Open({.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request});
  return true;
}

void Endpoint::Open(ucp_ep_params_t params) {
  params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler = {
      [](void* self, ucp_ep_h, ucs_status_t status) {
        auto& endpoint = *static_cast<Endpoint*>(self);
        // At once, since a send on an endpoint that failed while connecting never returns.
        endpoint.broken_ = true;
        endpoint.FailSoon(status == UCS_ERR_NOT_CONNECTED
                              ? absl::UnavailableError("nothing is listening there")
                              : UcxStatus(status, "the connection failed"));
      },
      this};
  if (const ucs_status_t status = ucp_ep_create(worker_.get(), &params, &handle_);
      status != UCS_OK) {
    handle_ = nullptr;
    return FailSoon(UcxStatus(status, "cannot connect"));
  }
  state_ = State::kOpen;
  worker_.Add(handle_, shared_from_this());
  SendNow(kHello, Shortcut::Neighbourhood());
  for (auto& [kind, body] : std::exchange(unsent_, {})) SendNow(kind, std::move(body));
}

void Endpoint::Trust() {
  trusted_ = true;
  const bool ruled_out = std::getenv("UCX_TLS") != nullptr && !fabric().shared_memory;
  if (!usable() || !neighbour_ || ruled_out) return;
  shortcut_ = worker_.AddShortcut(
      [this](std::string_view header, std::string_view body) { OnFrame(header, body); });
  if (shortcut_ == nullptr) return;
  SendNow(kShortcut, shortcut_->address());
  ConnectShortcut();
}

void Endpoint::ConnectShortcut() {
  if (shortcut_ != nullptr && !peers_shortcut_.empty()) shortcut_->Connect(peers_shortcut_);
}

Fabric Endpoint::fabric() const {
  std::array<ucp_transport_entry_t, 64> entries = {};
  ucp_ep_attr_t about = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                         .transports = {entries.data(), entries.size(), sizeof(entries[0])}};
  Fabric fabric;
  if (state_ != State::kOpen || ucp_ep_query(handle_, &about) != UCS_OK) return fabric;
  for (unsigned i = 0; i < about.transports.num_entries; ++i) {
    const std::string_view name = entries[i].transport_name;
    fabric.shared_memory |= name == "cma" || name == "xpmem" || name == "knem";
    fabric.rdma |= name.starts_with("rc_") || name.starts_with("dc_") || name == "srd";
    fabric.cuda_ipc |= name == "cuda_ipc";
  }
  return fabric;
}

void Endpoint::Send(uint32_t kind, std::string body) {
  if (state_ == State::kNew)
    unsent_.emplace_back(kind, std::move(body));
  else if (usable())
    SendNow(kind, std::move(body));
}

void Endpoint::SendNow(uint32_t kind, std::string body) {
  const Header header = {sent_++, kind};
  if (shortcut_ != nullptr &&
      shortcut_->TrySend({reinterpret_cast<const char*>(&header), sizeof(header)}, body)) {
    return;
  }
  Operation* operation = NewOperation(0, nullptr);
  operation->header = header;
  operation->body = std::move(body);
  ucp_request_param_t params = ParamsFor(operation, {});
  params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  params.flags = UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER;
  params.cb.send = Operation::OnSent;
  Track(operation, [&] {
    return ucp_am_send_nbx(handle_, kActiveMessageId, &operation->header, sizeof(Header),
                           operation->body.data(), operation->body.size(), &params);
  });
  Release(operation, UCS_OK);
}

void Endpoint::SendChunk(uint64_t id, const Buffer& from, Completion done) {
  const size_t bytes = from.region.length;
  Operation* operation = NewOperation(bytes, std::move(done));
  if (!usable()) return Release(operation, UCS_ERR_NOT_CONNECTED);
  operation->header = {id, kChunk};
  ucp_request_param_t params = ParamsFor(operation, bytes == 0 ? Buffer{} : from);
  params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  // By rendezvous, the bytes go straight into the receiver's slot.
  params.flags =
      UCP_AM_SEND_FLAG_REPLY | (bytes == 0 ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV);
  params.cb.send = Operation::OnSent;
  Track(operation, [&] {
    return ucp_am_send_nbx(handle_, kActiveMessageId, &operation->header, sizeof(Header),
                           from.region.data(), bytes, &params);
  });
  Release(operation, UCS_OK);
}

void Endpoint::Read(const ReadBatch& batch, Completion done) {
  Operation* operation = NewOperation(0, std::move(done));
  if (!usable()) return Release(operation, UCS_ERR_NOT_CONNECTED);
  for (const std::string& packed : batch.keys) {
    ucp_rkey_h key = nullptr;
    const ucs_status_t status = ucp_ep_rkey_unpack(handle_, packed.data(), &key);
    if (status != UCS_OK) return Release(operation, status);
    operation->keys.push_back(key);
  }
  for (const ReadBatch::Read& read : batch.reads) {
    ucp_request_param_t params = ParamsFor(operation, read.to);
    params.cb.send = Operation::OnSent;
    operation->bytes += read.to.region.length;
    Track(operation, [&] {
      return ucp_get_nbx(handle_, read.to.region.data(), read.to.region.length, read.from,
                         operation->keys[read.key], &params);
    });
  }
  Release(operation, UCS_OK);
}

// Not a flush: UCX 1.22 may resume one after a forced close has freed its endpoint.
void Endpoint::AwaitPeer(Completion done) {
  if (usable() && received_ == 0) return awaiting_peer_.push_back(std::move(done));
  Release(NewOperation(0, std::move(done)), usable() ? UCS_OK : UCS_ERR_NOT_CONNECTED);
}

ucs_status_t Endpoint::OnActiveMessage(std::string_view raw_header, void* data, size_t size,
                                       uint64_t attributes) {
  if (!usable()) return UCS_OK;
  const bool rendezvous = (attributes & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  if (const Header header = Parse(raw_header); header.kind == kChunk) {
    return OnChunk(header.number, data, size, rendezvous);
  }
  rendezvous ? OnFrame({}, {}) : OnFrame(raw_header, {static_cast<char*>(data), size});
  return UCS_OK;
}

void Endpoint::OnFrame(std::string_view raw_header, std::string_view body) {
  const Header header = Parse(raw_header);
  if (header.kind >= kChunk) {
    return FailSoon(absl::InternalError("protocol violation: a malformed frame"));
  }
  const size_t limit = trusted_ ? kMaxBytes : kMaxBytesOfStranger;
  undelivered_bytes_ += body.size() + kBytesBesideBody;
  if (undelivered_bytes_ > limit) {
    return FailSoon(absl::InternalError(
        absl::StrCat("protocol violation: over ", limit, " bytes of messages at once")));
  }
  worker_.Post([self = shared_from_this(), header, body = std::string(body)]() mutable {
    self->OnMessage(header.number, header.kind, std::move(body));
  });
}

// UCX does not promise the order of active messages, and the shortcut overtakes the others.
void Endpoint::OnMessage(uint64_t sequence, uint32_t kind, std::string body) {
  early_[sequence] = {kind, std::move(body)};
  while (state_ == State::kOpen && early_.contains(received_)) {
    auto [next_kind, next_body] = std::move(early_.extract(received_++).mapped());
    undelivered_bytes_ -= next_body.size() + kBytesBesideBody;
    if (next_kind == kBye) return Close(absl::UnavailableError("it closed the connection"));
    if (next_kind == kHello) {
      neighbour_ = next_body == Shortcut::Neighbourhood();
      for (Completion& done : std::exchange(awaiting_peer_, {})) done(0);
    } else if (next_kind == kShortcut) {
      peers_shortcut_ = std::move(next_body);
      ConnectShortcut();
    } else if (handlers_.message) {
      handlers_.message(next_kind, std::move(next_body));
    }
  }
}

ucs_status_t Endpoint::OnChunk(uint64_t id, void* data, size_t size, bool rendezvous) {
  std::optional<Landing> landing = handlers_.chunk ? handlers_.chunk(id) : std::nullopt;
  if (!landing) {
    FailSoon(absl::InternalError("protocol violation: a chunk without a credit"));
    return UCS_OK;
  }
  Operation* operation = NewOperation(size, std::move(landing->done));
  const bool fits = rendezvous && size == landing->buffer.region.length;
  if (fits) {
    operation->unsignalled = landing->buffer.on_gpu;
    worker_.CountUnsignalled(operation->unsignalled ? 1 : 0);
    ucp_request_param_t params = ParamsFor(operation, landing->buffer);
    params.cb.recv_am = Operation::OnReceived;
    Track(operation, [&] {
      return ucp_am_recv_data_nbx(worker_.get(), data, landing->buffer.region.data(), size,
                                  &params);
    });
  }
  Release(operation, fits || size == 0 ? UCS_OK : UCS_ERR_MESSAGE_TRUNCATED);
  return UCS_OK;
}

Endpoint::Operation* Endpoint::NewOperation(size_t bytes, Completion done) {
  ++outstanding_;
  return new Operation{shared_from_this(), bytes, std::move(done)};
}

// Only a call that returns a request gets a callback, but that may come before it returns.
void Endpoint::Track(Operation* operation, absl::FunctionRef<ucs_status_ptr_t()> call) {
  ++operation->references;
  ucs_status_ptr_t request = call();
  if (!UCS_PTR_IS_PTR(request)) Release(operation, UCS_PTR_STATUS(request));
}

void Endpoint::Release(Operation* operation, ucs_status_t status) {
  if (status != UCS_OK) operation->status = status;
  if (--operation->references > 0) return;
  for (ucp_rkey_h key : operation->keys) ucp_rkey_destroy(key);
  worker_.CountUnsignalled(operation->unsignalled ? -1 : 0);
  worker_.Post([this, over = std::unique_ptr<Operation>(operation)] {
    if (over->status != UCS_OK) {
      if (over->done) failed_.push_back(std::move(over->done));
      Close(over->status == UCS_ERR_NOT_CONNECTED
                ? absl::UnavailableError("nothing is listening there")
                : UcxStatus(over->status, "the connection failed"));
    } else if (over->done) {
      over->done(over->bytes);
    }
    --outstanding_;
    FinishClosing();
  });
}

void Endpoint::FailSoon(absl::Status cause) {
  worker_.Post([self = shared_from_this(), cause = std::move(cause)] { self->Close(cause); });
}

void Endpoint::HangUp() {
  if (std::exchange(hanging_up_, true)) return;
  if (!usable() || received_ == 0) return Close();
  SendNow(kBye, {});
  worker_.After(kLinger, [weak = weak_from_this()] {
    if (const std::shared_ptr<Endpoint> self = weak.lock()) self->Close();
  });
}

void Endpoint::Close(absl::Status cause) {
  if (state_ == State::kClosing || state_ == State::kClosed) return;
  const bool was_open = std::exchange(state_, State::kClosing) == State::kOpen;
  cause_ = std::move(cause);
  if (shortcut_ != nullptr) worker_.RemoveShortcut(std::move(shortcut_));
  Operation* operation = NewOperation(0, nullptr);
  if (was_open) {
    ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                  UCP_OP_ATTR_FIELD_USER_DATA |
                                                  UCP_OP_ATTR_FIELD_FLAGS,
                                  .flags = UCP_EP_CLOSE_FLAG_FORCE,
                                  .cb = {.send = Operation::OnSent},
                                  .user_data = operation};
    Track(operation, [&] { return ucp_ep_close_nbx(handle_, &params); });
  }
  Release(operation, UCS_OK);
}

void Endpoint::FinishClosing() {
  if (state_ == State::kNew || state_ == State::kOpen || outstanding_ > 0) return;
  for (Completion& done : std::exchange(awaiting_peer_, {})) done(cause_);
  for (Completion& done : std::exchange(failed_, {})) done(cause_);
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  worker_.Remove(handle_, *this);
  Handlers handlers = std::exchange(handlers_, {});
  if (handlers.closed) handlers.closed(cause_);
}

}  // namespace kvhaul::transport
