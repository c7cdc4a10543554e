#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_OUTLET_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_OUTLET_H_

#include <map>
#include <memory>

#include "engine/protocol/link.h"
#include "engine/protocol/send/offers.h"

namespace kvhaul::engine {

// A source rank's end of the link to one receiving rank. The receiver decides what moves when; this
// checks each thing that it asks for against the offer, and gathers it.
class Outlet : public std::enable_shared_from_this<Outlet> {
 public:
  Outlet(Context& context, Offers& offers, Link& link);
  ~Outlet();

  absl::Status OnMessage(wire::Message& message);
  // Fails the offers that this receiver has a part in.
  void FailOffers(const absl::Status& error);
  // Keeps the pool until the receiver has let go of it, or has lost its link for not doing so.
  void Retire(const LocalPool& pool);

 private:
  struct KnownRoute;
  class Delivery;
  struct Credit;

  absl::Status OnRoute(const wire::Route& message);
  absl::Status OnWant(const wire::Want& want);
  absl::Status OnPull(const wire::Pull& pull);
  absl::Status OnAllRead(const wire::AllRead& all_read);
  void OnAbandon(const wire::Abort& abort);

  std::shared_ptr<Delivery> Find(uint64_t transfer) const;
  // Describes the pool, if that is news. Returns whether the receiver can read it by itself.
  bool Introduce(const std::shared_ptr<const LocalPool>& pool);
  void Gather(Credit credit, Slots::Lease lease);
  void OnGathered(const Credit& credit, const absl::StatusOr<Sums>& sums, Slots::Lease lease);
  void Answer(const Chunk& chunk, Slots::Lease lease);
  void Refuse(uint64_t transfer, const absl::Status& error);

  struct IntroducedPool {
    std::shared_ptr<const LocalPool> pool;
    bool readable;
    std::unique_ptr<Timer> patience;  // Once it is being retired.
  };

  Context& context_;
  Offers& offers_;
  Link& link_;
  std::map<uint64_t, std::shared_ptr<KnownRoute>> routes_;
  std::map<uint64_t, std::shared_ptr<Delivery>> deliveries_;
  std::map<uint64_t, IntroducedPool> pools_;
  int unanswered_pulls_ = 0;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_OUTLET_H_
