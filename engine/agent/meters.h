#ifndef KVHAUL_ENGINE_AGENT_METERS_H_
#define KVHAUL_ENGINE_AGENT_METERS_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "engine/protocol/requests.h"

namespace kvhaul::engine {

// Totals of an agent's transfers. They are plain numbers, since the loop counts each transfer
// before its end is seen.
struct Meters {
  static constexpr std::array kBucketSeconds = {1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1,
                                                0.3,  1.,   3.,   10.,  30.,  100.};

  struct Direction {
    std::map<absl::StatusCode, int64_t> transfers = {{absl::StatusCode::kOk, 0}};
    // Of those that were OK.
    int64_t bytes = 0;
    double seconds = 0;
    std::array<uint64_t, kBucketSeconds.size() + 1> buckets = {};
  };

  void Count(bool is_send, const Outcome& outcome, Duration elapsed);
  std::string ToPrometheus() const;

  Direction sends;
  Direction receives;
  std::map<std::pair<Path, std::string>, int64_t> path_bytes;  // With the wire.
  int64_t fallbacks = 0;
  int64_t live = 0;
  std::map<std::string, int64_t> pool_bytes;  // By name.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_METERS_H_
