#include "engine/protocol/receive/remote.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

// A rank that listens everywhere, on its leader's machine, is reached as the leader is.
std::string Reachable(const std::string& address, const std::string& leader) {
  if (!IsWildcard(address)) return address;
  return leader.substr(0, leader.rfind(':')) + address.substr(address.rfind(':'));
}

}  // namespace

Remote::Remote(Context& context, std::string address, Duration patience)
    : context_(context), address_(std::move(address)), patience_(patience) {
  sources_[0] =
      std::make_unique<Source>(context, 0, address_, 0, patience, static_cast<Follower*>(this));
  sources_[0]->Connect();
}

Remote::~Remote() {
  const absl::Status closed = absl::CancelledError("the peer was closed");
  while (!errands_.empty()) RunErrand(errands_.begin()->first, closed);
  calls_.FailAll(closed);
}

std::string Remote::Missing(const std::optional<std::string>& cache) const {
  if (!roster_) return sources_.at(0)->Unreachable();
  const std::string missing = roster_->Missing(cache ? &*cache : nullptr);
  return missing.empty() ? missing
                         : absl::StrCat("the peer at ", address_, " is not ready: ", missing);
}

uint64_t Remote::Await(std::optional<std::string> cache, Done run) {
  const uint64_t id = next_errand_++;
  if (Missing(cache).empty()) {
    run(absl::OkStatus());
    return id;
  }
  Errand& errand = errands_.try_emplace(id, context_.timers).first->second;
  errand.cache = std::move(cache);
  errand.run = std::move(run);
  errand.patience.Start(patience_, [this, id, &errand] {
    RunErrand(id, absl::UnavailableError(absl::StrCat(Missing(errand.cache), " (tried for ",
                                                      ToString(patience_), ")")));
  });
  sources_.at(0)->Connect();
  return id;
}

void Remote::RunErrand(uint64_t id, const absl::Status& status) {
  if (auto errand = errands_.extract(id)) errand.mapped().run(status);
}

void Remote::Describe(Described done) {
  Await(std::nullopt, [this, done = std::move(done)](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    const Link& link = sources_.at(0)->link();
    PeerInfo info = {std::string(link.peer().instance()), link.peer().ranks(), link.same_machine(),
                     std::string(NameOf(link.channel().medium().host_wire))};
    for (const auto& [name, layout] : roster_->member(0).caches) info.pools[name] = *layout;
    done(std::move(info));
  });
}

void Remote::Call(wire::Call call, Duration timeout, Answered done) {
  Await(std::nullopt, [this, call = std::move(call), timeout,
                       done = std::move(done)](const absl::Status& status) mutable {
    if (!status.ok()) return done(status);
    calls_.Post(sources_.at(0)->link(), std::move(call), timeout, std::move(done));
  });
}

void Remote::Start(const std::shared_ptr<Receive>& receive) {
  const uint64_t id = receive->request().id;
  const std::string cache = receive->request().pool->name;
  receive->SetWaiting([this, cache] { return Missing(cache); });
  const uint64_t errand = Await(cache, [this, receive, id](const absl::Status& status) {
    errand_of_receive_.erase(id);
    if (!status.ok()) return receive->Fail(status);
    Split(receive);
  });
  if (errands_.contains(errand)) errand_of_receive_[id] = errand;
}

void Remote::Split(const std::shared_ptr<Receive>& receive) {
  const absl::StatusOr<Roster::Plan>& plan =
      *roster_->PlanFor(*receive->request().pool, context_.config);
  if (!plan.ok()) return receive->Fail(plan.status());
  wire::Claim& claim = PostClaim(receive->request().key);
  for (const auto& route : *plan) claim.add_sources(route->route.source);
  receive->KeepReminding([this, &key = receive->request().key] { Remind(key); });
  for (const auto& route : *plan) SourceOf(route->route.source).Add(receive, route);
}

void Remote::Remind(const Key& key) {
  roster_ ? PostClaim(key).set_reminder(true) : sources_.at(0)->Connect();
}

void Remote::Decline(const Key& key, const absl::Status& error) {
  Await(std::nullopt, [this, key, error](const absl::Status& reached) {
    if (!reached.ok()) return;
    wire::Claim& claim = PostClaim(key);
    if (!error.ok()) Encode(error, *claim.mutable_error());
  });
}

void Remote::OnFailed(const Receive& receive, const absl::Status& error) {
  if (auto errand = errand_of_receive_.extract(receive.request().id))
    errands_.erase(errand.mapped());
  // The key is another receiver's in the one case, and the same attempt may be retried in the
  // other.
  if (absl::IsAlreadyExists(error) || error != Spent(error)) return;
  if (!receive.ReachedAllSources()) Decline(receive.request().key, error);
}

wire::Claim& Remote::PostClaim(const Key& key) {
  wire::Claim& claim = *sources_.at(0)->link().Post().mutable_claim();
  claim.set_key(key.name);
  claim.set_attempt(key.attempt);
  return claim;
}

Source& Remote::SourceOf(int rank) {
  std::unique_ptr<Source>& source = sources_[rank];
  if (source == nullptr) {
    const Roster::Member& member = roster_->member(rank);
    source = std::make_unique<Source>(context_, rank, Reachable(member.address, address_),
                                      member.incarnation, patience_, nullptr);
  }
  return *source;
}

void Remote::DropPool(uint64_t pool) {
  if (roster_) roster_->DropPlan(pool);
  for (const auto& [rank, source] : sources_) source->DropRoute(pool);
}

void Remote::OnGpuAdded() {
  for (const auto& [rank, source] : sources_) source->OnGpuAdded();
}

void Remote::OnLeaderUp(Link& link) {
  roster_.emplace(link.peer().ranks());
  link.Post().mutable_follow();
}

absl::Status Remote::OnMember(const wire::Member& member) {
  KVHAUL_RETURN_IF_ERROR(roster_->Update(member));
  // A link that is up may still have commits on their way, and will notice a loss by itself.
  const auto source = sources_.find(member.rank());
  if (member.rank() != 0 && source != sources_.end() &&
      source->second->incarnation() != member.incarnation() &&
      (member.incarnation() != 0 || !source->second->up())) {
    sources_.extract(source);
  }
  std::vector<uint64_t> ready;
  for (const auto& [id, errand] : errands_) {
    if (Missing(errand.cache).empty()) ready.push_back(id);
  }
  for (const uint64_t id : ready) RunErrand(id, absl::OkStatus());
  return absl::OkStatus();
}

void Remote::OnLeaderDown() {
  roster_.reset();
  calls_.FailAll(absl::UnavailableError(sources_.at(0)->Unreachable()));
  if (!errands_.empty()) sources_.at(0)->Connect();
}

void Remote::OnLeaderGivenUp(const absl::Status& cause) {
  if (absl::IsUnavailable(cause)) return OnLeaderDown();  // Each errand has its own patience.
  const uint64_t end = next_errand_;
  while (!errands_.empty() && errands_.begin()->first < end)
    RunErrand(errands_.begin()->first, cause);
}

}  // namespace kvhaul::engine
