#include "engine/protocol/send/outlet.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/protocol/codec.h"
#include "engine/protocol/digest.h"
#include "engine/protocol/paths.h"
#include "engine/route/agreement.h"
#include "engine/route/backlog.h"

namespace kvhaul::engine {
namespace {

constexpr size_t kMaxRoutes = 1024;
constexpr int kMaxUnansweredPulls = 4 * kSlotsEachWay;
// The owner of a removed pool is blocked until every receiver has let go of it.
constexpr Duration kRetirePatience = std::chrono::seconds(30);

}  // namespace

struct Outlet::KnownRoute {
  absl::StatusOr<std::shared_ptr<const BoundRoute>> In(const LocalPool& pool) {
    if (const auto found = bound.find(pool.id); found != bound.end()) return found->second;
    if (pool.name != pool_name) {
      return absl::FailedPreconditionError(absl::StrCat("the pool's name is ", Quoted(pool.name),
                                                        " at the source but ", Quoted(pool_name),
                                                        " at the destination"));
    }
    KVHAUL_RETURN_IF_ERROR(CheckAgreement(*pool.layout, *destination));
    KVHAUL_ASSIGN_OR_RETURN(auto made,
                            BoundRoute::Bind(route, pool.layout, pool.addresses, Role::kSource));
    return bound[pool.id] = std::move(made);
  }

  Route route;
  std::string pool_name;
  std::shared_ptr<const Layout> destination;
  std::map<uint64_t, std::shared_ptr<const BoundRoute>> bound;  // By pool.
};

// What one Want has become. It is live while the outlet lists it.
class Outlet::Delivery final : public Taker {
 public:
  Delivery(Outlet& outlet, const wire::Want& want, std::shared_ptr<KnownRoute> route,
           std::shared_ptr<Offer> offer)
      : outlet_(outlet),
        transfer_(want.transfer()),
        tokens_(want.tokens()),
        prefix_(want.prefix()),
        route_(std::move(route)),
        offer_(std::move(offer)) {}

  // Null once it is no longer live.
  std::shared_ptr<Offer> offer() const { return offer_; }
  bool is_live() const { return offer_ != nullptr; }
  bool is_open() const { return end_ != nullptr; }
  // It is replaced as pages are added, so boxes need their own reference.
  const std::shared_ptr<const RouteEnd>& end() const { return end_; }
  bool IsPublished(const Span& span) const {
    if (!end_->Contains(span)) return false;
    const int last_layer = bound_->layers(span.piece)[span.planes.end - 1];
    return span.rows.end <= end_->RowsBefore(span.piece, offer_->published().TokensOf(last_layer));
  }
  Memory MemoryOf(const Span& span) const { return memory_[end_->route().group(span.piece)]; }

  Digest& digest() { return digest_; }

  absl::StatusOr<int64_t> PrefixIn(const Request& send) const override {
    KVHAUL_RETURN_IF_ERROR(
        CheckTokenRange(send.placement->tokens, send.placement->prefix, tokens_, prefix_));
    KVHAUL_RETURN_IF_ERROR(CheckTokens(*send.pool->layout, tokens_, prefix_));
    return prefix_;
  }

  absl::Status Open(const Request& send, std::span<const Step> steps) override {
    KVHAUL_RETURN_IF_ERROR(PrefixIn(send).status());
    KVHAUL_ASSIGN_OR_RETURN(bound_, route_->In(*send.pool));
    memory_ = send.pool->memory;
    PostReady(send, steps);
    return absl::OkStatus();
  }

  void Publish(const Request& send, Step step) override { PostReady(send, {&step, 1}); }

  void Commit(const std::string& attachment) override {
    wire::Commit& commit = *outlet_.link_.Post().mutable_commit();
    commit.set_transfer(transfer_);
    commit.set_attachment(attachment);
    Close();
  }

  void Refuse(const absl::Status& error) override {
    outlet_.Refuse(transfer_, error);
    Close();
  }

 private:
  void PostReady(const Request& send, std::span<const Step> steps) {
    const bool readable = outlet_.Introduce(send.pool);
    wire::Ready& ready = *outlet_.link_.Post().mutable_ready();
    ready.set_transfer(transfer_);
    ready.set_pool(send.pool->id);
    for (const Step step : steps) {
      wire::Ready::Step& encoded = *ready.add_steps();
      encoded.set_layers(step.layers);
      encoded.set_tokens(step.tokens);
    }
    if (std::exchange(placement_, send.placement) == send.placement) return;
    end_ = std::make_shared<const RouteEnd>(bound_, placement_, prefix_);
    if (readable) Encode(*placement_, *ready.mutable_placement());
  }

  void Close() {
    offer_.reset();
    outlet_.deliveries_.extract(transfer_);
  }

  Outlet& outlet_;
  uint64_t transfer_;
  int64_t tokens_;
  int64_t prefix_;
  std::shared_ptr<KnownRoute> route_;
  std::shared_ptr<Offer> offer_;
  std::shared_ptr<const BoundRoute> bound_;
  std::shared_ptr<const Placement> placement_;
  std::shared_ptr<const RouteEnd> end_;
  std::vector<Memory> memory_;
  Digest digest_;
};

// A Pull that has been checked against the offers.
struct Outlet::Credit {
  absl::Status Add(const wire::Pull::Share& message, const std::shared_ptr<Delivery>& delivery) {
    if (!delivery->is_open()) return Violation("a credit for pages that are not ready");
    deliveries.push_back(delivery);
    ends.push_back(delivery->end());
    Share& share = shares.emplace_back();
    for (const wire::Pull::Span& encoded : message.spans()) {
      const Span span = Decode(encoded);
      if (!delivery->IsPublished(span)) return Violation("a credit for what was not offered");
      if (chunk.bytes == 0) chunk.memory = delivery->MemoryOf(span);
      const int64_t offset = NextSpanOffset(chunk.bytes);
      chunk.bytes = offset + delivery->end()->Bytes(span);
      if (chunk.bytes > kSlotBytes || chunk.memory != delivery->MemoryOf(span) ||
          !CanCarry(chunk.wire, chunk.memory)) {
        return Violation("a credit that fits no slot");
      }
      share.push_back(delivery->end()->Gather(span, offset));
    }
    return absl::OkStatus();
  }

  Chunk chunk;
  // These have an entry for each share.
  std::vector<std::shared_ptr<Delivery>> deliveries;
  std::vector<std::shared_ptr<const RouteEnd>> ends;
  std::vector<Share> shares;
};

Outlet::Outlet(Context& context, Offers& offers, Link& link)
    : context_(context), offers_(offers), link_(link) {}

Outlet::~Outlet() = default;

absl::Status Outlet::OnMessage(wire::Message& message) {
  switch (message.body_case()) {
    case wire::Message::kRoute:
      return OnRoute(message.route());
    case wire::Message::kWant:
      return OnWant(message.want());
    case wire::Message::kPull:
      return OnPull(message.pull());
    case wire::Message::kAllRead:
      return OnAllRead(message.all_read());
    case wire::Message::kAbandon:
      OnAbandon(message.abandon());
      return absl::OkStatus();
    case wire::Message::kDropRoute:
      routes_.erase(message.drop_route());
      return absl::OkStatus();
    case wire::Message::kRetired:
      pools_.erase(message.retired());
      return absl::OkStatus();
    default:
      return Violation("message ", message.body_case(), " from a receiver");
  }
}

absl::Status Outlet::OnRoute(const wire::Route& message) {
  KVHAUL_ASSIGN_OR_RETURN(auto destination, Decode(message.destination()));
  routes_[message.id()] = std::make_shared<KnownRoute>(
      KnownRoute{Decode(message), std::string(message.pool_name()), std::move(destination)});
  return routes_.size() <= kMaxRoutes ? absl::OkStatus() : Violation("too many routes");
}

absl::Status Outlet::OnWant(const wire::Want& want) {
  const auto route = routes_.find(want.route());
  if (route == routes_.end() || deliveries_.contains(want.transfer()) || !IsKeyName(want.key()) ||
      deliveries_.size() >= 2 * kMaxTransfers) {
    return Violation("a bad request for a key");
  }
  const std::string instance(link_.peer().instance());
  const int rank = link_.peer().rank();
  const Key key = offers_.KeyFor(instance, want.key(), want.attempt());
  const auto offer = offers_.Open(key);
  if (const absl::Status refusal =
          offer.ok() ? (*offer)->CheckTaker(instance, rank) : offer.status();
      !refusal.ok()) {
    Refuse(want.transfer(), refusal);
    return absl::OkStatus();
  }
  const auto delivery = std::make_shared<Delivery>(*this, want, route->second, *offer);
  deliveries_.emplace(want.transfer(), delivery);
  offers_.Announce(key);
  (*offer)->AddTaker(instance, rank, *delivery);
  return absl::OkStatus();
}

absl::Status Outlet::OnPull(const wire::Pull& pull) {
  if (!IsStagingWire(pull.wire()) || std::cmp_greater(pull.shares_size(), kMaxShares) ||
      ++unanswered_pulls_ > kMaxUnansweredPulls) {
    return Violation("a bad credit");
  }
  Credit credit{.chunk = {.id = pull.chunk(),
                          .wire = static_cast<Wire>(pull.wire()),
                          .summed = pull.summed(),
                          .audit = pull.audit()}};
  for (const wire::Pull::Share& share : pull.shares()) {
    const std::shared_ptr<Delivery> delivery = Find(share.transfer());
    if (delivery == nullptr) {
      Answer(credit.chunk.Empty(), nullptr);
      return absl::OkStatus();
    }
    KVHAUL_RETURN_IF_ERROR(credit.Add(share, delivery));
  }
  context_.send_slots.Request(std::string(link_.peer().instance()), weak_from_this(),
                              [this, credit = std::move(credit)](Slots::Lease lease) mutable {
                                Gather(std::move(credit), std::move(lease));
                              });
  return absl::OkStatus();
}

void Outlet::Gather(Credit credit, Slots::Lease lease) {
  credit.chunk.slot = lease->slot;
  const Chunk chunk = credit.chunk;
  std::vector<std::shared_ptr<void>> pages;
  for (const std::shared_ptr<Delivery>& delivery : credit.deliveries) {
    if (!delivery->is_live()) return Answer(chunk.Empty(), nullptr);
    pages.push_back(delivery->offer()->HoldPages());
  }
  std::vector<Share> shares = std::move(credit.shares);
  context_.io.Gather(
      std::move(shares), chunk,
      [outlet = weak_from_this(), credit = std::move(credit), lease = std::move(lease),
       pages = std::move(pages)](const absl::StatusOr<Sums>& sums) {
        if (const auto self = outlet.lock()) self->OnGathered(credit, sums, lease);
      });
}

// The share of a send that has ended since still travels with the others. It was read in time, and
// gets no commit.
void Outlet::OnGathered(const Credit& credit, const absl::StatusOr<Sums>& sums,
                        Slots::Lease lease) {
  for (size_t i = 0; i < credit.deliveries.size(); ++i) {
    Delivery& delivery = *credit.deliveries[i];
    if (sums.ok()) delivery.digest().Add(credit.chunk, (*sums)[i]);
    if (!sums.ok() && delivery.is_live()) delivery.offer()->Fail(sums.status());
  }
  const bool wanted = sums.ok() && std::ranges::any_of(credit.deliveries, &Delivery::is_live);
  Answer(wanted ? credit.chunk.OnWire() : credit.chunk.Empty(), std::move(lease));
}

void Outlet::Answer(const Chunk& chunk, Slots::Lease lease) {
  --unanswered_pulls_;
  link_.channel().SendChunk(
      chunk, [outlet = weak_from_this(), lease = std::move(lease)](const absl::Status& status) {
        const std::shared_ptr<Outlet> self = outlet.lock();
        if (self != nullptr && !status.ok()) self->link_.Fail(status);
      });
}

absl::Status Outlet::OnAllRead(const wire::AllRead& all_read) {
  const std::shared_ptr<Delivery> delivery = Find(all_read.transfer());
  if (delivery == nullptr) return absl::OkStatus();
  if (!delivery->is_open()) return Violation("pages were read before they were ready");
  if (all_read.checksum() == delivery->digest().value()) {
    delivery->offer()->OnAllRead(link_.peer().rank(), delivery->end()->TotalBytes());
  } else {
    delivery->offer()->Fail(
        absl::DataLossError(absl::StrCat("the checksum of what ", link_.peer_name(),
                                         " received is not that of the source's pages")));
  }
  return absl::OkStatus();
}

void Outlet::OnAbandon(const wire::Abort& abort) {
  const std::shared_ptr<Delivery> delivery = Find(abort.transfer());
  if (delivery != nullptr)
    delivery->offer()->Fail(Within(Decode(abort.error()), link_.peer_name()));
}

void Outlet::FailOffers(const absl::Status& error) {
  while (!deliveries_.empty()) deliveries_.begin()->second->offer()->Fail(error);
}

void Outlet::Retire(const LocalPool& pool) {
  for (const auto& [id, route] : routes_) route->bound.erase(pool.id);
  const auto introduced = pools_.find(pool.id);
  if (introduced == pools_.end()) return;
  link_.Post().set_retire(pool.id);
  if (!introduced->second.readable) {
    pools_.erase(introduced);
    return;
  }
  const Duration patience = std::max(kRetirePatience, 2 * context_.config.silence_limit);
  introduced->second.patience = std::make_unique<Timer>(context_.timers);
  introduced->second.patience->Start(patience, [this, patience] {
    link_.Fail(absl::UnavailableError(
        absl::StrCat("it answers, but has held a removed pool for ", ToString(patience))));
  });
}

std::shared_ptr<Outlet::Delivery> Outlet::Find(uint64_t transfer) const {
  const auto found = deliveries_.find(transfer);
  return found == deliveries_.end() ? nullptr : found->second;
}

bool Outlet::Introduce(const std::shared_ptr<const LocalPool>& pool) {
  if (const auto known = pools_.find(pool->id); known != pools_.end())
    return known->second.readable;
  wire::Pool& message = *link_.Post().mutable_pool();
  message.set_id(pool->id);
  Encode(*pool->layout, *message.mutable_layout());
  for (const Memory memory : pool->memory) message.add_memory(static_cast<int>(memory));
  *message.mutable_access() = AccessFor(pool->access, link_);
  const bool readable = GivesAccess(message.access());
  pools_.emplace(pool->id, IntroducedPool{pool, readable});
  return readable;
}

void Outlet::Refuse(uint64_t transfer, const absl::Status& error) {
  wire::Abort& refuse = *link_.Post().mutable_refuse();
  refuse.set_transfer(transfer);
  Encode(error, *refuse.mutable_error());
}

}  // namespace kvhaul::engine
