#include "engine/protocol/send/leader.h"

#include <algorithm>

#include "engine/limits.h"
#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

wire::Verdict VerdictOn(const Key& key, const std::string& instance) {
  wire::Verdict verdict;
  verdict.set_key(key.name);
  verdict.set_attempt(key.attempt);
  verdict.set_instance(instance);
  return verdict;
}

}  // namespace

Leader::Leader(Context& context, Offers& own_offers)
    : context_(context), own_offers_(own_offers), seats_(context.config.ranks) {}

void Leader::SetOwnMember(wire::Member member) {
  seats_[0].member = std::move(member);
  Announce(0);
}

absl::Status Leader::OnMember(Link& link, wire::Member member) {
  const NodeConfig& config = context_.config;
  const wire::Hello& peer = link.peer();
  if (peer.instance() != config.instance || peer.ranks() != config.ranks || peer.rank() == 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        link.peer_name(), ", with ", peer.ranks(), " ranks, cannot join the leader of ",
        Quoted(config.instance), ", with ", config.ranks));
  }
  Seat& seat = seats_[peer.rank()];
  if (seat.link != nullptr && seat.link != &link) {
    return absl::AlreadyExistsError(absl::StrCat(link.peer_name(), " has already joined"));
  }
  member.set_rank(peer.rank());
  member.set_incarnation(peer.incarnation());
  seat = {&link, std::move(member)};
  Announce(peer.rank());
  return absl::OkStatus();
}

void Leader::OnFollow(Link& link) {
  if (std::ranges::find(followers_, &link) != followers_.end()) return;
  followers_.push_back(&link);
  for (const Seat& seat : seats_) {
    if (seat.member.incarnation() != 0) *link.Post().mutable_member() = seat.member;
  }
}

void Leader::Announce(int rank) {
  for (Link* follower : followers_) *follower->Post().mutable_member() = seats_[rank].member;
}

absl::Status Leader::OnClaim(Link& link, const wire::Claim& claim) {
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < std::ssize(seats_); };
  if (!IsKeyName(claim.key()) || claim.sources_size() > std::ssize(seats_) ||
      !std::ranges::all_of(claim.sources(), is_rank)) {
    return Violation("a bad claim");
  }
  const wire::Hello& peer = link.peer();
  const Key key{std::string(claim.key()), claim.attempt()};
  if (claim.reminder()) {
    Remind(key, peer.instance());
    return absl::OkStatus();
  }
  const bool releases = !claim.has_error() && claim.sources().empty();
  if (releases && context_.config.is_store() && CountRelease(key, peer)) return absl::OkStatus();
  const auto entry = Open({key, std::string(peer.instance())});
  if (claim.has_error()) {
    Decide(entry, Within(Decode(claim.error()), link.peer_name()));
    return absl::OkStatus();
  }
  Tally& tally = entry->second;
  if (!tally.claimants.insert(peer.rank()).second) return absl::OkStatus();
  for (const int source : claim.sources()) tally.takers[source].push_back(peer.rank());
  if (std::ssize(tally.claimants) >= peer.ranks()) {
    Decide(entry, absl::OkStatus());
  } else {
    Keep(entry);
  }
  return absl::OkStatus();
}

bool Leader::CountRelease(const Key& key, const wire::Hello& peer) {
  const std::string& instance = peer.instance();
  const auto entry = Open({key, instance, /*releases=*/true});
  entry->second.claimants.insert(peer.rank());
  if (std::ssize(entry->second.claimants) < peer.ranks()) {
    Keep(entry);
    return false;
  }
  Forget(entry);
  if (const auto claims = tallies_.find({key, instance}); claims != tallies_.end()) {
    claims->second.takers.empty() ? Forget(claims) : Decide(claims, absl::OkStatus());
  }
  context_.config.on_event({.kind = Event::Kind::kRelease,
                            .instance = instance,
                            .key = key.name,
                            .attempt = key.attempt});
  return true;
}

Leader::Tallies::iterator Leader::Open(Subject subject) {
  const auto [tally, is_new] = tallies_.try_emplace(std::move(subject), context_.timers);
  if (is_new) tally->second.age = tallies_by_age_.insert(tallies_by_age_.end(), &tally->first);
  if (tallies_.size() > kMaxUnsentKeys) Forget(tallies_.find(*tallies_by_age_.front()));
  return tally;
}

void Leader::Decide(Tallies::iterator tally, const absl::Status& error) {
  const auto& [key, instance, releases] = tally->first;
  wire::Verdict verdict = VerdictOn(key, instance);
  if (!error.ok()) Encode(error, *verdict.mutable_error());
  for (int rank = 0; rank < std::ssize(seats_); ++rank) {
    const std::vector<int>& takers = tally->second.takers[rank];
    verdict.mutable_takers()->Assign(takers.begin(), takers.end());
    Tell(rank, verdict);
  }
  Forget(tally);
}

void Leader::Remind(const Key& key, const std::string& instance) {
  if (const auto tally = tallies_.find({key, instance}); tally != tallies_.end()) Keep(tally);
  wire::Verdict verdict = VerdictOn(key, instance);
  verdict.set_reminder(true);
  for (int rank = 0; rank < std::ssize(seats_); ++rank) Tell(rank, verdict);
}

void Leader::Tell(int rank, const wire::Verdict& verdict) {
  if (rank == 0) own_offers_.OnVerdict(verdict);
  if (seats_[rank].link != nullptr) *seats_[rank].link->Post().mutable_verdict() = verdict;
}

void Leader::Keep(Tallies::iterator tally) {
  tally->second.expiry.Start(kKeyMemory, [this, tally] { Forget(tally); });
}

void Leader::Forget(Tallies::iterator tally) {
  tallies_by_age_.erase(tally->second.age);
  tallies_.erase(tally);
}

// Its claims stand, since it may have finished. If not, the sources that were serving it know.
void Leader::OnDown(Link& link) {
  std::erase(followers_, &link);
  const int rank = link.peer().rank();
  if (const auto seat = std::ranges::find(seats_, &link, &Seat::link); seat != seats_.end()) {
    *seat = {};
    seat->member.set_rank(rank);
    Announce(rank);
  }
}

}  // namespace kvhaul::engine
