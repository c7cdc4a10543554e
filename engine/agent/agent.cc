// kvhaul::Agent: checks on the caller's thread, then work for the runtime.

#include "kvhaul/agent.h"

#include "base/status_macros.h"
#include "engine/agent/handles.h"
#include "engine/agent/setup.h"
#include "engine/limits.h"

namespace kvhaul {
namespace {

using engine::CheckOwner;
using engine::Invalid;
using engine::Key;
using engine::Node;
using engine::Runtime;
using engine::ToPublic;

absl::StatusOr<Key> MakeKey(std::string_view name, uint64_t attempt) {
  if (name.empty() || name.size() > engine::kMaxNameBytes) {
    return Invalid("a key has 1 to ", engine::kMaxNameBytes, " bytes, not ", name.size());
  }
  return Key{std::string(name), attempt};
}

absl::Status CheckCanSend(const Runtime& runtime) {
  if (runtime.config().rank == 0 || !runtime.config().leader.empty()) return absl::OkStatus();
  return Invalid("rank ", runtime.config().rank, " cannot send without AgentOptions::leader");
}

template <typename Options>
absl::StatusOr<Runtime::Order> MakeOrder(std::string_view key, const engine::RegisteredPool& pool,
                                         absl::StatusOr<engine::Placement> placement,
                                         const Options& options) {
  Runtime::Order order{.pool = &pool, .after = options.after};
  KVHAUL_ASSIGN_OR_RETURN(order.request.key, MakeKey(key, options.attempt));
  KVHAUL_ASSIGN_OR_RETURN(order.request.timeout, engine::CheckTimeout("timeout", options.timeout));
  if (!placement.ok()) return placement.status();
  order.request.placement = std::make_shared<const engine::Placement>(*std::move(placement));
  return order;
}

absl::StatusOr<Runtime::Order> MakeSend(const Runtime& runtime, std::string_view key,
                                        const Pool& pool, const Selection& selection,
                                        const SendOptions& options) {
  KVHAUL_RETURN_IF_ERROR(CheckCanSend(runtime));
  KVHAUL_ASSIGN_OR_RETURN(const auto* registered, engine::RegisteredWith(runtime, pool));
  KVHAUL_RETURN_IF_ERROR(engine::CheckAttachment(options.attachment));
  if (options.late_attachment && !options.attachment.empty()) {
    return Invalid("give an attachment or late_attachment, not both");
  }
  if (options.receiver.empty() == runtime.config().is_store()) {
    return Invalid("a store names the `receiver` of each send, and no other agent does");
  }
  if (options.streamed &&
      (!selection.pages.empty() || selection.state_slot || !selection.group_pages.empty())) {
    return Invalid("a streamed send takes its pages and its state slot from Publisher::Begin");
  }
  auto placement = options.streamed
                       ? engine::PlaceNothing(pool.layout(), selection)
                       : engine::Place(pool.layout(), selection, engine::Role::kSource);
  KVHAUL_ASSIGN_OR_RETURN(Runtime::Order order,
                          MakeOrder(key, *registered, std::move(placement), options));
  order.request.key.instance = options.receiver;
  if (!options.late_attachment) order.request.attachment = options.attachment;
  return order;
}

}  // namespace

Transfer Agent::Impl::Handle(std::shared_ptr<engine::Record> record) const {
  return Transfer(std::make_shared<Transfer::Impl>(runtime, std::move(record)));
}

absl::StatusOr<Pool> Agent::Impl::Register(absl::StatusOr<engine::PoolMemory> memory,
                                           const PoolOptions& options) const {
  KVHAUL_ASSIGN_OR_RETURN(Pool pool, engine::PoolBody::NewPool(std::move(memory)));
  engine::PoolBody& body = engine::PoolBody::Of(pool);
  KVHAUL_ASSIGN_OR_RETURN(auto registered, runtime->Register(body, options.name));
  body.name = options.name;
  body.enrolment = std::make_shared<engine::Enrolment>(runtime, std::move(registered));
  return pool;
}

Result<Agent> Agent::Create(const AgentOptions& options) {
  KVHAUL_ASSIGN_OR_RETURN(auto runtime, ToPublic(Runtime::Create(options)));
  return Agent(std::make_unique<Impl>(std::move(runtime)));
}

Agent::Agent(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Agent::Agent(Agent&&) noexcept = default;
Agent& Agent::operator=(Agent&&) noexcept = default;
Agent::~Agent() = default;

const std::string& Agent::address() const { return impl_->runtime->config().address; }

Result<Pool> Agent::Register(const Layout& layout, const Buffers& kv, const Buffers& state,
                             const PoolOptions& options) {
  return ToPublic(impl_->Register(engine::PoolMemory::Wrap(layout, kv, state), options));
}

Result<Pool> Agent::Allocate(const Layout& layout, Memory memory, const PoolOptions& options) {
  return ToPublic(impl_->Register(engine::PoolMemory::Allocate(layout, memory), options));
}

Result<Peer> Agent::Connect(const std::string& address, const ConnectOptions& options) {
  KVHAUL_RETURN_IF_ERROR(ToPublic(transport::HostPort::Parse(address).status()));
  KVHAUL_ASSIGN_OR_RETURN(const engine::Duration patience,
                          ToPublic(engine::CheckTimeout("timeout", options.timeout)));
  const uint64_t id = impl_->runtime->NewId();
  KVHAUL_RETURN_IF_ERROR(
      ToPublic(impl_->runtime->Post([=](Node& node) { node.AddPeer(id, address, patience); })));
  return Peer(std::make_shared<Peer::Impl>(impl_->runtime, id, address));
}

Result<Transfer> Agent::Send(std::string_view key, const Pool& pool, const Selection& selection,
                             const SendOptions& options) {
  KVHAUL_ASSIGN_OR_RETURN(Runtime::Order order,
                          ToPublic(MakeSend(*impl_->runtime, key, pool, selection, options)));
  KVHAUL_ASSIGN_OR_RETURN(auto record, ToPublic(impl_->runtime->Start(std::move(order))));
  return impl_->Handle(std::move(record));
}

Result<Transfer> Agent::Park(const Peer& store, std::string_view key, const Pool& pool,
                             const Selection& selection, const SendOptions& options) {
  Runtime& runtime = *impl_->runtime;
  if (runtime.config().is_store())
    return ToPublic(Invalid("a store does not park; the other receives from it"));
  KVHAUL_RETURN_IF_ERROR(ToPublic(CheckOwner(store.impl_, runtime, "peer")));
  KVHAUL_ASSIGN_OR_RETURN(Runtime::Order order,
                          ToPublic(MakeSend(runtime, key, pool, selection, options)));
  order.store = store.impl_->id;
  KVHAUL_ASSIGN_OR_RETURN(auto record, ToPublic(runtime.Start(std::move(order))));
  return impl_->Handle(std::move(record));
}

Result<Transfer> Agent::Receive(const Peer& peer, std::string_view key, const Pool& pool,
                                const Selection& selection, const ReceiveOptions& options) {
  return ToPublic([&]() -> absl::StatusOr<Transfer> {
    Runtime& runtime = *impl_->runtime;
    KVHAUL_RETURN_IF_ERROR(CheckOwner(peer.impl_, runtime, "peer"));
    KVHAUL_ASSIGN_OR_RETURN(const auto* registered, engine::RegisteredWith(runtime, pool));
    auto placement = engine::Place(pool.layout(), selection, engine::Role::kDestination);
    KVHAUL_ASSIGN_OR_RETURN(Runtime::Order order,
                            MakeOrder(key, *registered, std::move(placement), options));
    order.peer = peer.impl_->id;
    KVHAUL_ASSIGN_OR_RETURN(auto record, runtime.Start(std::move(order)));
    return impl_->Handle(std::move(record));
  }());
}

Status Agent::Reject(std::string_view key, std::string_view reason, uint64_t attempt) {
  KVHAUL_RETURN_IF_ERROR(ToPublic(CheckCanSend(*impl_->runtime)));
  if (impl_->runtime->config().is_store())
    return ToPublic(Invalid("a store rejects a want with Answer"));
  KVHAUL_ASSIGN_OR_RETURN(const Key rejected, ToPublic(MakeKey(key, attempt)));
  const absl::Status error = absl::AbortedError(
      absl::StrCat("the sender rejected the request: ", reason.substr(0, engine::kMaxNameBytes)));
  return ToPublic(impl_->runtime->Post([=](Node& node) { node.Reject(rejected, error); }));
}

Status Agent::Release(const Peer& peer, std::string_view key, uint64_t attempt) {
  KVHAUL_RETURN_IF_ERROR(ToPublic(CheckOwner(peer.impl_, *impl_->runtime, "peer")));
  KVHAUL_ASSIGN_OR_RETURN(const Key released, ToPublic(MakeKey(key, attempt)));
  return ToPublic(impl_->runtime->Post(
      [released, id = peer.impl_->id](Node& node) { node.Release(id, released); }));
}

std::vector<Transfer> Agent::Drain() {
  impl_->runtime->ledger().Watch();
  std::vector<Transfer> transfers;
  for (auto& record : impl_->runtime->ledger().Drain())
    transfers.push_back(impl_->Handle(std::move(record)));
  return transfers;
}

int Agent::completion_fd() const {
  impl_->runtime->ledger().Watch();
  return impl_->runtime->ledger().fd();
}

std::vector<Event> Agent::DrainEvents() { return impl_->runtime->ledger().DrainEvents(); }

Status Agent::Answer(const Event& event, const Status& status, std::string text) {
  if (text.size() > engine::kMaxAnswerBytes) {
    return ToPublic(Invalid("an answer has at most ", engine::kMaxAnswerBytes, " bytes"));
  }
  absl::StatusOr<std::string> answer = std::move(text);
  if (!status.ok())
    answer = absl::Status(static_cast<absl::StatusCode>(status.code()), status.message());
  if (event.kind == Event::Kind::kWant && !answer.ok()) {
    return ToPublic(
        impl_->runtime->Post([key = Key{event.key, event.attempt, event.instance},
                              error = answer.status()](Node& node) { node.Reject(key, error); }));
  }
  if (event.id == 0) return ToPublic(Invalid("the event takes no such answer"));
  return ToPublic(impl_->runtime->Post(
      [id = event.id, answer = std::move(answer)](Node& node) { node.Answer(id, answer); }));
}

std::string Agent::Metrics() const { return impl_->runtime->meters().ToPrometheus(); }

}  // namespace kvhaul
