#ifndef KVHAUL_EVENT_H_
#define KVHAUL_EVENT_H_

#include <chrono>
#include <cstdint>
#include <string>

namespace kvhaul {

// What another instance asks of a store: an agent with AgentOptions::store.
struct Event {
  enum class Kind : uint8_t {
    kOffer,     // All its ranks have parked a key. Receive it from `leader`, and then Answer.
    kWant,      // It waits for a key. Send it with `receiver`, now or later, or Answer an error.
    kWantGone,  // It no longer waits.
    kRelease,   // All its ranks have released a key.
    kQuestion,  // From Peer::Ask. Answer it.
  };

  Kind kind = Kind::kOffer;
  uint64_t id = 0;
  std::string instance;
  std::string key;
  uint64_t attempt = 0;
  std::string question;

  // Of an offer.
  std::string leader;
  int64_t tokens = 0;
  int64_t prefix = 0;
  std::chrono::milliseconds timeout{};
};

}  // namespace kvhaul

#endif  // KVHAUL_EVENT_H_
