#ifndef KVHAUL_TESTS_SIMULATION_FAULTS_H_
#define KVHAUL_TESTS_SIMULATION_FAULTS_H_

#include <string_view>
#include <vector>

#include "tests/simulation/cluster.h"

namespace kvhaul::simulation {

// Does one random harm now, excuses the jobs that it may hit, and plans the repair.
void Strike(Cluster& cluster);

// What Strike counts.
std::vector<std::string_view> FaultNames();

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_FAULTS_H_
