#include "engine/protocol/send/server.h"

#include "absl/log/log.h"
#include "engine/limits.h"
#include "engine/protocol/codec.h"

namespace kvhaul::engine {

Server::Server(Context& context, Offers& offers)
    : context_(context), offers_(offers), desk_(context) {
  if (context.config.rank == 0) leader_.emplace(context, offers);
  if (!context.config.leader.empty()) membership_.emplace(context, offers);
  Advertise();
}

Server::~Server() {
  for (const Caller& caller : callers_)
    caller.outlet->FailOffers(absl::UnavailableError("its agent has shut down"));
}

void Server::Accept(std::unique_ptr<Channel> channel) {
  auto link = std::make_unique<Link>(context_, std::move(channel), LinkEnd::kCalled,
                                     static_cast<Link::Owner&>(*this));
  if (callers_.size() >= kMaxCallers) {
    link->Fail(absl::ResourceExhaustedError(
        absl::StrCat("an agent takes at most ", kMaxCallers, " connections at once")));
  }
  auto outlet = std::make_shared<Outlet>(context_, offers_, *link);
  const Link* key = link.get();
  by_link_[key] = callers_.insert(callers_.end(), {std::move(link), std::move(outlet)});
}

void Server::AddPool(const LocalPool& pool) {
  caches_[pool.id] = {pool.name, pool.layout};
  Advertise();
}

void Server::RemovePool(const LocalPool& pool) {
  caches_.erase(pool.id);
  Advertise();
  for (const Caller& caller : callers_) caller.outlet->Retire(pool);
}

void Server::Advertise() {
  const NodeConfig& config = context_.config;
  wire::Member member;
  member.set_rank(config.rank);
  member.set_incarnation(config.incarnation);
  member.set_address(config.address);
  for (const auto& [id, cache] : caches_) {
    wire::Member::Cache& entry = *member.add_caches();
    entry.set_name(cache.name);
    Encode(*cache.layout, *entry.mutable_layout());
  }
  if (leader_) leader_->SetOwnMember(member);
  if (membership_) membership_->SetMember(member);
}

absl::Status Server::OnMessage(Link& link, wire::Message& message) {
  if (message.has_call()) return desk_.OnCall(link, message.call());
  if (!message.has_member() && !message.has_follow() && !message.has_claim()) {
    return by_link_.at(&link)->outlet->OnMessage(message);
  }
  if (!leader_) {
    return absl::FailedPreconditionError(
        absl::StrCat("this is rank ", context_.config.rank, ", not the leader, which is rank 0"));
  }
  if (message.has_member()) return leader_->OnMember(link, std::move(*message.mutable_member()));
  if (message.has_claim()) return leader_->OnClaim(link, message.claim());
  leader_->OnFollow(link);
  return absl::OkStatus();
}

void Server::OnDown(Link& link, const absl::Status& cause) {
  if (!absl::IsUnavailable(cause)) {
    const std::string who = absl::IsUnauthenticated(cause)
                                ? "a caller that claims to be " + link.peer_name()
                                : "a connection";
    LOG_EVERY_N_SEC(WARNING, 1) << "kvhaul dropped " << who << ": " << cause;
  }
  const auto caller = by_link_.extract(&link).mapped();
  caller->outlet->FailOffers(Within(cause, "lost ", link.peer_name()));
  desk_.OnDown(link);
  if (leader_) leader_->OnDown(link);
  callers_.erase(caller);
}

}  // namespace kvhaul::engine
