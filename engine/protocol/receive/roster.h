#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_ROSTER_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_ROSTER_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/protocol/context.h"
#include "engine/protocol/receive/remote_pool.h"

namespace kvhaul::engine {

// The ranks of a remote instance as its leader tells of them, and the routes from them.
class Roster {
 public:
  struct Member {
    uint64_t incarnation = 0;  // 0 while the rank is absent.
    std::string address;
    std::map<std::string, std::shared_ptr<const Layout>> caches;
  };
  using Plan = std::vector<std::shared_ptr<const PlannedRoute>>;

  explicit Roster(int ranks) : members_(ranks) {}

  absl::Status Update(const wire::Member& message);
  const Member& member(int rank) const { return members_[rank]; }

  // What keeps the instance from being whole, or from having a pool of that name on every rank.
  // Empty if nothing does.
  std::string Missing(const std::string* cache) const;

  // The routes into a pool, or null while something is missing. They are planned once.
  const absl::StatusOr<Plan>* PlanFor(const LocalPool& pool, const NodeConfig& config);
  void DropPlan(uint64_t pool) { plans_.erase(pool); }

 private:
  absl::StatusOr<Plan> MakePlan(const LocalPool& pool, const NodeConfig& config) const;

  std::vector<Member> members_;
  std::map<uint64_t, absl::StatusOr<Plan>> plans_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_ROSTER_H_
