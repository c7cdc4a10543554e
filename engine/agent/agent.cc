// kvhaul::Agent and kvhaul::Peer: checks on the caller's thread, then work for the runtime.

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
  return ToPublic([&]() -> absl::StatusOr<Transfer> {
    Runtime& runtime = *impl_->runtime;
    KVHAUL_RETURN_IF_ERROR(CheckCanSend(runtime));
    KVHAUL_ASSIGN_OR_RETURN(const auto* registered, engine::RegisteredWith(runtime, pool));
    KVHAUL_RETURN_IF_ERROR(engine::CheckAttachment(options.attachment));
    if (options.late_attachment && !options.attachment.empty()) {
      return Invalid("give an attachment or late_attachment, not both");
    }
    auto placement = options.streamed
                         ? engine::PlaceNothing(pool.layout(), selection)
                         : engine::Place(pool.layout(), selection, engine::Role::kSource);
    KVHAUL_ASSIGN_OR_RETURN(Runtime::Order order,
                            MakeOrder(key, *registered, std::move(placement), options));
    if (!options.late_attachment) order.request.attachment = options.attachment;
    KVHAUL_ASSIGN_OR_RETURN(auto record, runtime.Start(std::move(order)));
    return impl_->Handle(std::move(record));
  }());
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
  std::vector<Transfer> transfers;
  for (auto& record : impl_->runtime->ledger().Drain())
    transfers.push_back(impl_->Handle(std::move(record)));
  return transfers;
}

int Agent::completion_fd() const { return impl_->runtime->ledger().fd(); }

Peer::Peer(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::string& Peer::address() const { return impl_->address; }

Status Peer::Wait() const { return Describe().status(); }

Result<PeerInfo> Peer::Describe() const {
  std::promise<absl::StatusOr<PeerInfo>> answer;
  auto answered = answer.get_future();
  KVHAUL_RETURN_IF_ERROR(ToPublic(
      impl_->runtime->Post([id = impl_->id, answer = std::move(answer)](Node& node) mutable {
        node.Describe(id, [answer = std::move(answer)](absl::StatusOr<PeerInfo> info) mutable {
          answer.set_value(std::move(info));
        });
      })));
  return ToPublic(answered.get());
}

}  // namespace kvhaul
