#include "engine/protocol/receive/source.h"

#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/protocol/codec.h"

namespace kvhaul::engine {

Source::Source(Context& context, int rank, const std::string& address, uint64_t incarnation,
               Duration patience, Follower* follower)
    : context_(context),
      rank_(rank),
      incarnation_(incarnation),
      patience_(patience),
      follower_(follower),
      dialer_(context, address, *this),
      give_up_(context.timers) {}

Source::~Source() { FailLegs(absl::UnavailableError(absl::StrCat(name(), " has gone"))); }

std::string Source::name() const {
  return absl::StrCat("source rank ", rank_, " at ", dialer_.address());
}

std::string Source::Unreachable() const {
  return absl::StrCat("cannot reach ", follower_ != nullptr ? dialer_.address() : name(), ": ",
                      last_error_);
}

const Medium& Source::medium() {
  if (!medium_) medium_ = link().channel().medium();
  return *medium_;
}

void Source::Connect() {
  if (fetcher_ != nullptr || give_up_.running()) return;
  give_up_.Start(patience_, [this] {
    GiveUp(absl::UnavailableError(
        absl::StrCat(Unreachable(), " (tried for ", ToString(patience_), ")")));
  });
  dialer_.Dial();
}

void Source::GiveUp(const absl::Status& cause) {
  give_up_.Stop();
  FailLegs(cause);
  dialer_.HangUp();
  if (follower_ != nullptr) follower_->OnLeaderGivenUp(cause);
}

void Source::Add(const std::shared_ptr<Receive>& receive,
                 std::shared_ptr<const PlannedRoute> route) {
  const auto leg = std::make_shared<Leg>(context_, *this, receive, std::move(route));
  legs_.emplace(leg->id(), leg);
  receive->AddPart(leg);
  if (fetcher_ != nullptr) Ask(*leg);
  Connect();
}

void Source::Ask(Leg& leg) {
  const LocalPool& pool = *leg.receive().request().pool;
  if (std::exchange(told_routes_[pool.id], leg.route()) != leg.route()) {
    wire::Route& route = *link().Post().mutable_route();
    route.set_id(pool.id);
    route.set_pool_name(pool.name);
    Encode(*pool.layout, *route.mutable_destination());
    Encode(leg.route()->route, route);
  }
  leg.Want(link());
}

void Source::DropRoute(uint64_t pool) {
  if (told_routes_.erase(pool) != 0) link().Post().set_drop_route(pool);
}

void Source::Remove(uint64_t leg) {
  legs_.erase(leg);
  if (fetcher_ != nullptr) fetcher_->OnLegClosed();
}

void Source::FailLegs(const absl::Status& error) {
  for (const std::shared_ptr<Leg>& leg : Legs()) leg->receive().Fail(error);
}

absl::Status Source::OnUp(Link& link) {
  if (follower_ != nullptr && link.peer().rank() != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("it is ", link.peer_name(), ", not the leader, which is rank 0"));
  }
  if (follower_ == nullptr && link.peer().incarnation() != incarnation_) {
    return absl::UnavailableError("another agent now has its address");
  }
  give_up_.Stop();
  fetcher_ = std::make_shared<Fetcher>(context_, link);
  if (follower_ != nullptr) follower_->OnLeaderUp(link);
  for (const auto& [id, leg] : legs_) Ask(*leg);
  return absl::OkStatus();
}

absl::Status Source::OnMessage(Link& link, wire::Message& message) {
  switch (message.body_case()) {
    case wire::Message::kMember:
      if (follower_ == nullptr) break;
      return follower_->OnMember(message.member());
    case wire::Message::kAnswer:
      if (follower_ == nullptr) break;
      follower_->OnAnswer(*message.mutable_answer());
      return absl::OkStatus();
    case wire::Message::kPool:
      return OnPool(std::move(*message.mutable_pool()));
    case wire::Message::kRetire:
      pools_.erase(message.retire());
      return absl::OkStatus();
    case wire::Message::kReady:
      return OnReady(message.ready());
    case wire::Message::kCommit: {
      wire::Commit& commit = *message.mutable_commit();
      if (commit.attachment().size() > kMaxAttachmentBytes) break;
      const std::shared_ptr<Leg> leg = Find(commit.transfer());
      return leg == nullptr ? absl::OkStatus()
                            : leg->OnCommit(std::move(*commit.mutable_attachment()));
    }
    case wire::Message::kRefuse:
      if (const std::shared_ptr<Leg> leg = Find(message.refuse().transfer())) {
        leg->receive().Fail(Within(Decode(message.refuse().error()), link.peer_name()));
      }
      return absl::OkStatus();
    default:
      break;
  }
  return Violation("message ", message.body_case(), " from a source");
}

absl::Status Source::OnPool(wire::Pool message) {
  const uint64_t id = message.id();
  if (pools_.size() >= kMaxPools || pools_.contains(id)) return Violation("too many pools");
  // The fetcher lives exactly as long as this link does.
  const std::weak_ptr<Fetcher> same_link = fetcher_;
  KVHAUL_ASSIGN_OR_RETURN(
      const std::shared_ptr<RemotePool> pool,
      RemotePool::Create(context_.io, std::move(message), [this, same_link, id] {
        if (!same_link.expired()) link().Post().set_retired(id);
      }));
  Map(pool);
  return absl::OkStatus();
}

void Source::Map(const std::shared_ptr<RemotePool>& pool) {
  pools_[pool->id()] = pool;
  pool->Map([this, pool, same_link = std::weak_ptr(fetcher_)] {
    if (same_link.expired()) return;
    const auto settle = [this, pool] {
      pool->Settle();
      for (const std::shared_ptr<Leg>& leg : Legs()) leg->Resume();
    };
    // A source that has just died cannot be mapped either, which is no fault of the deployment.
    pool->mapped() != nullptr ? settle() : link().Ping(settle);
  });
}

void Source::OnGpuAdded() {
  medium_.reset();
  for (const auto& [id, pool] : pools_) Map(pool->Twin());
}

absl::Status Source::OnReady(const wire::Ready& ready) {
  const auto pool = pools_.find(ready.pool());
  if (pool == pools_.end()) return Violation("pages in an unknown pool");
  const std::shared_ptr<Leg> leg = Find(ready.transfer());
  return leg == nullptr ? absl::OkStatus() : leg->OnReady(ready, pool->second);
}

void Source::OnDown(Link&, const absl::Status& cause) {
  last_error_ = cause.message();
  if (fetcher_ == nullptr) {
    if (absl::IsUnavailable(cause)) return dialer_.Retry();
    return GiveUp(Within(cause, "cannot use ", dialer_.address()));
  }
  FailLegs(Within(cause, "lost ", name()));
  fetcher_.reset();
  medium_.reset();
  told_routes_.clear();
  pools_.clear();
  dialer_.Drop();
  if (follower_ != nullptr) follower_->OnLeaderDown();
}

std::shared_ptr<Leg> Source::Find(uint64_t leg) const {
  const auto found = legs_.find(leg);
  return found == legs_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Leg>> Source::Legs() const {
  std::vector<std::shared_ptr<Leg>> legs;
  legs.reserve(legs_.size());
  for (const auto& [id, leg] : legs_) legs.push_back(leg);
  return legs;
}

}  // namespace kvhaul::engine
