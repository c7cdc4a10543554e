#ifndef KVHAUL_TESTS_SIMULATION_MESSAGE_KINDS_H_
#define KVHAUL_TESTS_SIMULATION_MESSAGE_KINDS_H_

#include <array>
#include <string_view>

#include "engine/protocol/messages.pb.h"

namespace kvhaul::simulation {

// By field number. The lite runtime has no reflection.
inline constexpr auto kMessageKinds = std::to_array<std::string_view>(
    {"hello",      "goodbye", "ping",   "member",   "follow",  "claim",   "verdict", "route",
     "drop_route", "want",    "pull",   "all_read", "abandon", "retired", "pool",    "ready",
     "commit",     "refuse",  "retire", "pong",     "proof",   "call",    "answer"});

inline std::string_view KindOf(const wire::Message& message) {
  return kMessageKinds.at(message.body_case() - 1);
}

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_MESSAGE_KINDS_H_
