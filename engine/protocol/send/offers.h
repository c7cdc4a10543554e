#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_OFFERS_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_OFFERS_H_

#include <deque>
#include <list>
#include <map>
#include <memory>

#include "engine/protocol/send/offer.h"

namespace kvhaul::engine {

// A source rank's offers by key, and the keys that failed lately. Remembering those is what lets
// the side that comes second fail at once, and with the cause.
class Offers {
 public:
  explicit Offers(Context& context) : context_(context), forget_(context.timers) {}

  // The offer of a key, made if need be, or the error that it ended with.
  absl::StatusOr<std::shared_ptr<Offer>> Open(const Key& key);
  // The key that an instance means by a name and an attempt.
  Key KeyFor(std::string_view instance, std::string_view name, uint64_t attempt) const;
  // Tells a store that a receiver waits at an open offer, unless it has sent or been told.
  void Announce(const Key& key);
  // The offer of a send that has not ended, or null.
  std::shared_ptr<Offer> OfSend(uint64_t id) const;

  void Send(Request send);
  void OnVerdict(const wire::Verdict& verdict);
  void FailSends(const LocalPool& pool, const absl::Status& error);

 private:
  struct Live {
    std::shared_ptr<Offer> offer;
    std::optional<uint64_t> send;
    std::list<Offer*>::iterator unsent;  // Until there is a send.
    bool announced = false;
  };
  struct Failure {
    absl::Status error;
    Time time;
    bool sent;
  };

  void Raise(Event::Kind kind, const Key& key) const;
  void OnEnd(const Key& key, const absl::Status& status);
  void ForgetOldFailures();

  Context& context_;
  std::map<Key, Live> live_;
  std::list<Offer*> unsent_by_age_;
  std::map<uint64_t, std::shared_ptr<Offer>> by_send_;
  std::map<Key, Failure> failures_;
  std::deque<std::map<Key, Failure>::iterator> failures_by_age_;
  Timer forget_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_OFFERS_H_
