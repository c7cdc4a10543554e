#include "engine/protocol/node.h"

#include <vector>

namespace kvhaul::engine {

Node::Node(Io& io, NodeConfig config)
    : context_(io, std::move(config)),
      offers_(context_),
      server_(std::in_place, context_, offers_),
      sweep_(context_.timers) {}

Node::~Node() { Close(); }

void Node::Accept(std::unique_ptr<Channel> channel) {
  if (server_) server_->Accept(std::move(channel));
}

void Node::Close() {
  server_.reset();
  peers_.clear();
}

void Node::OnGpuAdded() {
  for (const auto& [id, peer] : peers_) peer.remote->OnGpuAdded();
}

void Node::RemovePool(const LocalPool& pool, const absl::Status& cause) {
  offers_.FailSends(pool, cause);
  server_->RemovePool(pool);
  std::vector<std::shared_ptr<engine::Receive>> users;
  for (const auto& [id, receive] : receives_) {
    if (receive->request().pool.get() == &pool) users.push_back(receive);
  }
  for (const auto& receive : users) receive->Fail(cause);
  for (const auto& [id, peer] : peers_) peer.remote->DropPool(pool.id);
}

void Node::AddPeer(uint64_t peer, std::string address, Duration patience) {
  peers_[peer].remote = std::make_unique<Remote>(context_, std::move(address), patience);
}

void Node::Describe(uint64_t peer, Remote::Described done) {
  peers_.at(peer).remote->Describe(std::move(done));
}

void Node::RemovePeer(uint64_t peer) {
  peers_.at(peer).removed = true;
  SweepPeers();
}

// A removed peer stays until it has passed on its releases, or has given up.
void Node::SweepPeers() {
  bool lingering = false;
  std::erase_if(peers_, [&](const auto& entry) {
    const Peer& peer = entry.second;
    const bool done = peer.removed && peer.receives == 0 && peer.remote->idle();
    lingering |= peer.removed && !done;
    return done;
  });
  if (lingering) sweep_.Start(std::chrono::milliseconds(100), [this] { SweepPeers(); });
}

void Node::Send(Request request) { offers_.Send(std::move(request)); }

void Node::Park(uint64_t store, Request request) {
  const NodeConfig& config = context_.config;
  wire::Call call;
  wire::Call::Park& park = *call.mutable_park();
  park.set_key(request.key.name);
  park.set_attempt(request.key.attempt);
  park.set_leader(config.rank == 0 ? config.address : config.leader);
  park.set_tokens(request.placement->tokens);
  park.set_prefix(request.placement->prefix);
  park.set_timeout_ms(std::chrono::ceil<std::chrono::milliseconds>(request.timeout).count());
  // The store's receive has the same timeout, and its error says more.
  const Duration patience = request.timeout + config.silence_limit;

  const uint64_t id = request.id;
  const auto parking =
      std::make_shared<Parking>(request.observer, [this, id] { parkings_.erase(id); });
  request.observer = parkings_[id] = parking;
  offers_.Send(std::move(request));
  if (parking->ended()) return;
  peers_.at(store).remote->Call(std::move(call), patience,
                                [this, id, parking](const absl::StatusOr<std::string>& answer) {
                                  const std::shared_ptr<Offer> offer = offers_.OfSend(id);
                                  if (offer != nullptr && !answer.ok())
                                    offer->Withdraw(answer.status());
                                  parking->OnAnswer(answer.status());
                                });
}

void Node::Ask(uint64_t store, std::string question, Duration timeout, Answered done) {
  wire::Call call;
  call.set_question(std::move(question));
  peers_.at(store).remote->Call(std::move(call), timeout, std::move(done));
}

void Node::Answer(uint64_t event, const absl::StatusOr<std::string>& answer) {
  server_->desk().Answer(event, answer);
}

void Node::Receive(uint64_t peer_id, Request request) {
  Peer& peer = peers_.at(peer_id);
  const uint64_t id = request.id;
  const auto receive = std::make_shared<engine::Receive>(
      context_, std::move(request), [this, &peer, id](const absl::Status& status) {
        const auto entry = receives_.extract(id);
        --peer.receives;
        if (!status.ok()) peer.remote->OnFailed(*entry.mapped(), status);
      });
  receives_.emplace(id, receive);
  ++peer.receives;
  peer.remote->Start(receive);
}

void Node::Reject(const Key& key, const absl::Status& reason) {
  if (const auto offer = offers_.Open(key); offer.ok()) (*offer)->Fail(reason);
}

void Node::Release(uint64_t peer, const Key& key) {
  peers_.at(peer).remote->Decline(key, absl::OkStatus());
}

void Node::Extend(uint64_t transfer, std::shared_ptr<const Placement> placement) {
  if (const auto offer = offers_.OfSend(transfer)) offer->Extend(std::move(placement));
}

void Node::Publish(uint64_t transfer, Step step) {
  if (const auto offer = offers_.OfSend(transfer)) offer->Publish(step);
}

void Node::Unfence(uint64_t transfer) {
  if (const auto offer = offers_.OfSend(transfer)) offer->Unfence();
  if (const auto receive = FindReceive(transfer)) receive->Unfence();
}

void Node::SetAttachment(uint64_t transfer, std::string attachment) {
  if (const auto offer = offers_.OfSend(transfer)) offer->SetAttachment(std::move(attachment));
}

void Node::Fail(uint64_t transfer, const absl::Status& error) {
  if (const auto offer = offers_.OfSend(transfer)) offer->Fail(error);
  if (const auto receive = FindReceive(transfer)) receive->Fail(error);
  if (const auto found = parkings_.find(transfer); found != parkings_.end()) {
    std::shared_ptr(found->second)->OnAnswer(error);
  }
}

std::shared_ptr<Receive> Node::FindReceive(uint64_t transfer) const {
  const auto found = receives_.find(transfer);
  return found == receives_.end() ? nullptr : found->second;
}

}  // namespace kvhaul::engine
