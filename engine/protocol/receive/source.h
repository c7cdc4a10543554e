#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_SOURCE_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_SOURCE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/protocol/dialer.h"
#include "engine/protocol/receive/fetcher.h"
#include "engine/protocol/receive/leg.h"

namespace kvhaul::engine {

// A receiver's end of the link to one source rank. It dials while it has legs or is asked to, and
// forgets all that it knew of the source when the link goes.
class Source final : private Link::Owner {
 public:
  // Rank 0 is also the leader. This hears of that role.
  class Follower {
   public:
    virtual void OnLeaderUp(Link& link) = 0;
    virtual absl::Status OnMember(const wire::Member& member) = 0;
    virtual void OnAnswer(wire::Answer& answer) = 0;
    virtual void OnLeaderDown() = 0;
    virtual void OnLeaderGivenUp(const absl::Status& cause) = 0;

   protected:
    ~Follower() = default;
  };

  // A rank other than 0 must turn out to be `incarnation`, the one whose layout was planned for.
  Source(Context& context, int rank, const std::string& address, uint64_t incarnation,
         Duration patience, Follower* follower);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source();

  int rank() const { return rank_; }
  uint64_t incarnation() const { return incarnation_; }
  std::string name() const;
  bool up() const { return dialer_.up(); }
  std::string Unreachable() const;

  // Keeps dialling for `patience` from now, unless the link is up.
  void Connect();
  void Add(const std::shared_ptr<Receive>& receive, std::shared_ptr<const PlannedRoute> route);
  void DropRoute(uint64_t pool);
  // What could not be mapped or reached without a GPU may be now.
  void OnGpuAdded();
  void FailLegs(const absl::Status& error);

  // For legs.
  Link& link() const { return dialer_.link(); }
  Fetcher& fetcher() const { return *fetcher_; }
  const Medium& medium();
  void Remove(uint64_t leg);

 private:
  absl::Status OnUp(Link& link) override;
  absl::Status OnMessage(Link& link, wire::Message& message) override;
  void OnDown(Link& link, const absl::Status& cause) override;

  absl::Status OnPool(wire::Pool message);
  absl::Status OnReady(const wire::Ready& ready);
  void Map(const std::shared_ptr<RemotePool>& pool);
  void Ask(Leg& leg);
  void GiveUp(const absl::Status& cause);
  std::shared_ptr<Leg> Find(uint64_t leg) const;
  std::vector<std::shared_ptr<Leg>> Legs() const;

  Context& context_;
  int rank_;
  uint64_t incarnation_;
  Duration patience_;
  Follower* follower_;
  Dialer dialer_;
  std::string last_error_ = "no answer";
  Timer give_up_;
  std::map<uint64_t, std::shared_ptr<Leg>> legs_;

  // These last as long as the link.
  std::shared_ptr<Fetcher> fetcher_;
  std::optional<Medium> medium_;
  std::map<uint64_t, std::shared_ptr<const PlannedRoute>> told_routes_;  // By our pool.
  std::map<uint64_t, std::shared_ptr<RemotePool>> pools_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_SOURCE_H_
