#include "tests/simulation/rank.h"

#include <algorithm>

namespace kvhaul::simulation {
namespace {

using engine::Node;
using engine::Placement;
using engine::Role;

std::string NameOf(int instance) { return {static_cast<char>('a' + instance)}; }
std::string AddressOf(int instance, int rank) { return absl::StrCat(NameOf(instance), ":", rank); }

engine::NodeConfig ConfigOf(const Deployment& deployment, int index, int rank,
                            uint64_t incarnation) {
  const Instance& instance = deployment.instances[index];
  return {.instance = NameOf(index),
          .rank = rank,
          .ranks = instance.ranks(),
          .incarnation = incarnation,
          .address = AddressOf(index, rank),
          .leader = rank == 0 ? "" : AddressOf(index, 0),
          .machine = deployment.one_machine ? "shared" : NameOf(index),
          .token = kToken,
          .path = instance.path,
          .checksums = instance.checksums,
          .silence_limit = kSilenceLimit,
          .chunk_limit = deployment.chunk_limit};
}

std::shared_ptr<const Placement> Shared(absl::StatusOr<Placement> placement) {
  return std::make_shared<const Placement>(std::move(placement).value());
}

}  // namespace

Rank::Rank(Site& site, int instance, int rank, uint64_t incarnation)
    : site_(site),
      world_(site.world),
      instance_(instance),
      process_(site.world, site.memory, site.network,
               ConfigOf(site.deployment, instance, rank, incarnation)) {
  world_.Tell(process_.name(), " starts");
  AddPool();
}

std::shared_ptr<Transfer> Rank::NewTransfer(Job& job, Role role) {
  std::optional<Selection> selection;
  if (pool_ != nullptr) {
    selection =
        caches_.back().Take(job.tokens, role == Role::kSource ? job.senders_prefix : job.prefix);
  }
  if (!selection) {
    if (job.fate != Fate::kAny)
      world_.Violate(process_.name(), " has no room for ", job.key.ToString());
    return nullptr;
  }
  return site_.transfers.emplace_back(std::make_shared<Transfer>(
      world_, site_.transfers, job, role, process_, next_id_++, caches_.back(), *selection));
}

engine::Request Rank::RequestFor(const std::shared_ptr<Transfer>& transfer, Duration timeout) {
  const bool fenced = world_.dice.OneIn(4);
  if (fenced) {
    world_.Count("fence");
    CallAfter(4 * Pause(), [transfer](Node& node) {
      transfer->Unfence();
      node.Unfence(transfer->id());
    });
  } else {
    transfer->Unfence();
  }
  const Role role = transfer->is_send() ? Role::kSource : Role::kDestination;
  return {.id = transfer->id(),
          .key = transfer->job().key,
          .pool = pool_,
          .placement = Shared(engine::Place(*pool_->layout, transfer->selection(), role)),
          .timeout = timeout,
          .fenced = fenced,
          .observer = transfer};
}

void Rank::Send(Job& job, Duration timeout) {
  process_.Call([this, &job, timeout](Node& node) {
    const std::shared_ptr<Transfer> send = NewTransfer(job, Role::kSource);
    if (send == nullptr) return;
    engine::Request request = RequestFor(send, timeout);
    const Layout& layout = *pool_->layout;
    if (!job.plain && world_.dice.OneIn(3)) {
      request.placement = Shared(engine::PlaceNothing(layout, send->selection()));
      Stream(*send, request.placement);
    } else {
      send->Publish({layout.layers, job.tokens});
    }
    const std::string attachment = layout.last_stage ? job.attachment : "";
    if (world_.dice.OneIn(4)) {
      world_.Count("late attachment");
      CallAfter(8 * Pause(),
                [send, attachment](Node& later) { later.SetAttachment(send->id(), attachment); });
    } else {
      request.attachment = attachment;
    }
    if (!job.parked) return node.Send(std::move(request));
    world_.Count("parked send");
    node.Park(PeerAt(Clerk::kAddress, node), std::move(request));
  });
}

// Chunked prefill: each pass brings more pages, and then publishes some of its layers and the last.
void Rank::Stream(Transfer& send, std::shared_ptr<const Placement> placement) {
  world_.Count("streamed send");
  const Layout& layout = *pool_->layout;
  const int64_t tokens = send.job().tokens;
  Selection computed = send.selection();
  computed.tokens = 0;
  Duration delay{};
  do {
    computed.tokens = world_.dice.OneIn(2) ? tokens : world_.dice.Between(computed.tokens, tokens);
    placement = Shared(engine::PlaceFurther(layout, *placement, computed));
    CallAfter(delay += Pause(),
              [&send, placement](Node& node) { node.Extend(send.id(), placement); });
    for (engine::Step step{0, computed.tokens}; step.layers < layout.layers;) {
      step.layers = world_.dice.Between(step.layers + 1, layout.layers);
      CallAfter(delay += Pause(), [&send, step](Node& node) {
        send.Publish(step);
        node.Publish(send.id(), step);
      });
    }
  } while (computed.tokens < tokens);
}

void Rank::Receive(Job& job, Duration timeout, Task retry) {
  process_.Call([this, &job, timeout, retry = std::move(retry)](Node& node) mutable {
    const std::shared_ptr<Transfer> receive = NewTransfer(job, Role::kDestination);
    if (receive == nullptr) return;
    receive->retry = std::move(retry);
    const uint64_t peer = PeerAt(AddressOf(job.from, 0), node);
    node.Receive(peer, RequestFor(receive, timeout));
  });
}

void Rank::Reject(const Job& job) {
  world_.Tell(process_.name(), " rejects ", job.key.ToString());
  process_.Call([&job](Node& node) { node.Reject(job.key, absl::AbortedError("rejected")); });
}

void Rank::Release(const Job& job) {
  world_.Tell(process_.name(), " releases ", job.key.ToString());
  process_.Call(
      [this, &job](Node& node) { node.Release(PeerAt(AddressOf(job.from, 0), node), job.key); });
}

uint64_t Rank::PeerAt(const std::string& address, Node& node) {
  const auto [peer, is_new] = peers_.try_emplace(address, next_id_);
  if (is_new) node.AddPeer(next_id_++, address, kConnectTimeout);
  return peer->second;
}

void Rank::ForgetPeers() {
  process_.Call([this](Node& node) {
    for (const auto& [address, peer] : std::exchange(peers_, {})) node.RemovePeer(peer);
  });
}

void Rank::AddPool() {
  process_.Call([this](Node& node) {
    if (pool_ != nullptr || !serving_) return;
    const Instance& instance = site_.deployment.instances[instance_];
    Layout layout = RandomLayout(site_.deployment, instance, rank(), world_.dice);
    const Cache& cache = caches_.emplace_back(next_id_++, std::move(layout), instance.memory,
                                              process_.id(), site_.memory, world_.dice);
    pool_.reset(&cache.pool(), [this, &cache](const engine::LocalPool*) {
      cache.arena().registered = false;
      world_.After({}, [this] { CloseIfDone(); });
    });
    node.AddPool(*pool_);
  });
}

void Rank::RemovePool() {
  process_.Call([this](Node& node) {
    if (pool_ == nullptr) return;
    node.RemovePool(*std::exchange(pool_, nullptr), absl::CancelledError("the pool was removed"));
  });
}

void Rank::ShutDown() {
  serving_ = false;
  RemovePool();
  CloseIfDone();
}

void Rank::CloseIfDone() {
  const auto registered = [](const Cache& cache) { return cache.arena().registered; };
  if (!serving_ && std::ranges::none_of(caches_, registered)) process_.Close();
}

void Rank::Crash() {
  serving_ = false;
  process_.Die();
  RemovePool();
  process_.Close();
}

void Rank::CallAfter(Duration delay, absl::AnyInvocable<void(Node&)> call) {
  world_.After(delay, [this, call = std::move(call)]() mutable { process_.Call(std::move(call)); });
}

}  // namespace kvhaul::simulation
