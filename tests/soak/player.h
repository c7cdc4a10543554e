// One rank of the soak, in a process of its own.

#ifndef KVHAUL_TESTS_SOAK_PLAYER_H_
#define KVHAUL_TESTS_SOAK_PLAYER_H_

#include "tests/soak/round.h"

namespace kvhaul::test {

// The first message to a player. It answers with its address.
struct Role {
  bool sends = false;
  Instance instance = kSteady;
  StartAgent agent;
  Shape shape;
  Backing backing = Backing::kHost;
};

// Each later message. It answers with a Report, unless it dies.
struct Turn {
  Round round;
  bool dies = false;  // By SIGKILL, with transfers in flight.
};

struct Tally {
  int succeeded = 0;
  int cancelled = 0;
  int lost = 0;  // To a death.
};

struct Report {
  Text fault;   // The first thing that went wrong.
  Tally tally;  // Of this round.
  Usage usage;
  int64_t free_gpu_bytes = 0;  // 0 with a host pool.
};

// Plays until the socket on standard input closes.
void ServeAsPlayer();

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SOAK_PLAYER_H_
