// What the parts of one agent's protocol share.

#ifndef KVHAUL_ENGINE_PROTOCOL_CONTEXT_H_
#define KVHAUL_ENGINE_PROTOCOL_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "engine/protocol/io.h"
#include "engine/protocol/slots.h"
#include "engine/protocol/timers.h"
#include "kvhaul/event.h"
#include "kvhaul/transfer.h"

namespace kvhaul::engine {

inline constexpr uint32_t kProtocolVersion = 1;
inline constexpr int kSlotsEachWay = 16;

struct NodeConfig {
  bool is_store() const { return on_event != nullptr; }

  std::string instance;
  int rank = 0;
  int ranks = 1;
  uint64_t incarnation = 0;
  std::string address;  // Where peers reach this rank.
  std::string leader;   // Empty on rank 0, and in an instance that only receives.
  std::string machine;
  std::string token;
  Path path = Path::kAuto;
  Checksums checksums = Checksums::kStaged;
  Duration silence_limit = std::chrono::seconds(6);
  int host_copiers = 1;             // How many host copies run at once.
  int64_t chunk_limit = INT64_MAX;  // Lowered by tests, to get many chunks from small requests.
  std::function<void(Event)> on_event;
};

struct Context {
  Context(Io& io, NodeConfig config) : io(io), config(std::move(config)) {}

  Io& io;
  const NodeConfig config;
  Timers timers{io};
  // Apart, so that two agents that send to each other cannot hold each other up.
  Slots send_slots{0, kSlotsEachWay, timers};
  Slots receive_slots{kSlotsEachWay, kSlotsEachWay, timers};
  std::set<std::string> logged_fallbacks;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_CONTEXT_H_
