#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_LEADER_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_LEADER_H_

#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/protocol/link.h"
#include "engine/protocol/requests.h"
#include "engine/protocol/send/offers.h"

namespace kvhaul::engine {

// Rank 0's two extra jobs. It tells receivers where the other ranks are and what they hold. And
// since each receiving rank links only to the sources that it needs, it adds up their claims and
// tells each source whom to wait for.
class Leader {
 public:
  Leader(Context& context, Offers& own_offers);

  void SetOwnMember(wire::Member member);

  absl::Status OnMember(Link& link, wire::Member member);
  void OnFollow(Link& link);
  absl::Status OnClaim(Link& link, const wire::Claim& claim);
  void OnDown(Link& link);

 private:
  struct Seat {
    Link* link = nullptr;
    wire::Member member;
  };

  struct Subject {
    Key key;
    std::string instance;
    bool releases = false;  // On a store, where a rank may also release what it has received.

    auto operator<=>(const Subject&) const = default;
  };

  // The claims so far of one instance on one key.
  struct Tally {
    explicit Tally(Timers& timers) : expiry(timers) {}

    std::set<int> claimants;
    std::map<int, std::vector<int>> takers;  // By source rank.
    Timer expiry;
    std::list<const Subject*>::iterator age;
  };
  using Tallies = std::map<Subject, Tally>;

  void Announce(int rank);
  // Returns whether all ranks have now released the key.
  bool CountRelease(const Key& key, const wire::Hello& peer);
  Tallies::iterator Open(Subject subject);
  void Decide(Tallies::iterator tally, const absl::Status& error);
  void Remind(const Key& key, const std::string& instance);
  void Tell(int rank, const wire::Verdict& verdict);
  void Keep(Tallies::iterator tally);  // For another kKeyMemory.
  void Forget(Tallies::iterator tally);

  Context& context_;
  Offers& own_offers_;
  std::vector<Seat> seats_;
  std::vector<Link*> followers_;
  Tallies tallies_;
  std::list<const Subject*> tallies_by_age_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_LEADER_H_
