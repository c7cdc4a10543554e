#include "engine/protocol/receive/roster.h"

#include <algorithm>

#include "absl/crc/crc32c.h"
#include "base/status_macros.h"
#include "engine/protocol/codec.h"
#include "engine/route/planner.h"

namespace kvhaul::engine {
namespace {

// The attachment comes from the last stage, so a rank that takes no bytes from there still asks one
// of its ranks, for nothing.
void AskLastStage(const std::vector<const Layout*>& sources, int own_rank,
                  std::vector<Route>& routes) {
  const auto is_last = [&](const Route& route) { return sources[route.source]->last_stage; };
  if (std::ranges::any_of(routes, is_last)) return;
  std::vector<int> last;
  for (int rank = 0; rank < std::ssize(sources); ++rank) {
    if (sources[rank]->last_stage) last.push_back(rank);
  }
  if (!last.empty()) routes.push_back({last[own_rank % last.size()]});
  if (routes.empty()) routes.push_back({0});
}

}  // namespace

absl::Status Roster::Update(const wire::Member& message) {
  if (message.rank() < 0 || message.rank() >= std::ssize(members_)) {
    return Violation("news of rank ", message.rank());
  }
  Member member{message.incarnation(), std::string(message.address())};
  for (const wire::Member::Cache& cache : message.caches()) {
    KVHAUL_ASSIGN_OR_RETURN(member.caches[std::string(cache.name())], Decode(cache.layout()));
  }
  members_[message.rank()] = std::move(member);
  plans_.clear();
  return absl::OkStatus();
}

std::string Roster::Missing(const std::string* cache) const {
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    if (members_[rank].incarnation == 0) {
      return absl::StrCat("rank ", rank, " of ", members_.size(), " has not joined its leader");
    }
    if (cache != nullptr && !members_[rank].caches.contains(*cache)) {
      return absl::StrCat("rank ", rank, " has no pool named ", Quoted(*cache));
    }
  }
  return {};
}

const absl::StatusOr<Roster::Plan>* Roster::PlanFor(const LocalPool& pool,
                                                    const NodeConfig& config) {
  if (const auto known = plans_.find(pool.id); known != plans_.end()) return &known->second;
  if (!Missing(&pool.name).empty()) return nullptr;
  return &(plans_[pool.id] = MakePlan(pool, config));
}

absl::StatusOr<Roster::Plan> Roster::MakePlan(const LocalPool& pool,
                                              const NodeConfig& config) const {
  std::vector<const Layout*> sources;
  sources.reserve(members_.size());
  for (const Member& member : members_) sources.push_back(member.caches.at(pool.name).get());
  const Voter voter{config.rank, config.ranks,
                    static_cast<uint32_t>(absl::ComputeCrc32c(config.instance))};
  KVHAUL_ASSIGN_OR_RETURN(std::vector<Route> routes, PlanRoutes(sources, *pool.layout, voter));
  AskLastStage(sources, config.rank, routes);
  Plan plan;
  for (Route& route : routes) {
    KVHAUL_ASSIGN_OR_RETURN(
        auto bound, BoundRoute::Bind(route, pool.layout, pool.addresses, Role::kDestination));
    plan.push_back(
        std::make_shared<PlannedRoute>(PlannedRoute{std::move(route), std::move(bound)}));
  }
  return plan;
}

}  // namespace kvhaul::engine
