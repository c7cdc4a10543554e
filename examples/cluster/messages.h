// What workers and the router say to each other, as JSON, through Peer::Ask.

#ifndef KVHAUL_EXAMPLES_CLUSTER_MESSAGES_H_
#define KVHAUL_EXAMPLES_CLUSTER_MESSAGES_H_

#include <cstdint>
#include <string>

#include "nlohmann/json.hpp"

namespace replay {

// The requests that an instance works on at once. Each rank has a thread and pages for each lane.
inline constexpr int kLanes = 2;

// From a rank: how its lane's last job went, if it had one. The answer is the lane's next job.
struct Report {
  int lane = 0;
  int ranks = 0;
  std::string store;  // From prefill: the node agent that it parks in.
  std::string error;
  bool fatal = false;  // No retry will help.
  std::string wire;    // From decode, as are the bytes.
  int64_t bytes = 0;
  int64_t wrong_bytes = 0;
  double ms = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, lane, ranks, store, error, fatal, wire, bytes,
                                   wrong_bytes, ms)

// One try at one request.
struct Job {
  int request = 0;
  int64_t tokens = 0;
  std::string key;
  std::string store;  // For decode: where it is parked.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, request, tokens, key, store)

template <typename Message>
std::string Encode(const Message& message) {
  return nlohmann::json(message).dump();
}

template <typename Message>
Message Decode(const std::string& text) {
  return nlohmann::json::parse(text).get<Message>();
}

}  // namespace replay

#endif  // KVHAUL_EXAMPLES_CLUSTER_MESSAGES_H_
