// The stories that a seed can tell. Each leaves its verdict in the world.

#ifndef KVHAUL_TESTS_SIMULATION_SCHEDULES_H_
#define KVHAUL_TESTS_SIMULATION_SCHEDULES_H_

#include "tests/simulation/world.h"

namespace kvhaul::simulation {

// How many the simulation's test plays. Its mutants must show among these.
inline constexpr int kUsualSchedules = 10'000;

// A few jobs in a random deployment, mostly with faults. Every transfer must end, every slot must
// come back, and a fresh job must then succeed.
void PlayFaults(World& world);

// The same, but one instance's messages are forged until it is restarted.
void PlayForgery(World& world);

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_SCHEDULES_H_
