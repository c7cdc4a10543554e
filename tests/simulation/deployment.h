#ifndef KVHAUL_TESTS_SIMULATION_DEPLOYMENT_H_
#define KVHAUL_TESTS_SIMULATION_DEPLOYMENT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "kvhaul/layout.h"
#include "kvhaul/pool.h"
#include "kvhaul/transfer.h"
#include "tests/support/dice.h"

namespace kvhaul::simulation {

using test::Dice;

// Shorter than in production, since idle time costs heartbeats, but far above every delay.
inline constexpr std::chrono::milliseconds kSilenceLimit(1200);
inline constexpr std::chrono::milliseconds kConnectTimeout(2000);
inline constexpr std::chrono::milliseconds kTransferTimeout(3000);

// The most that a pool holds at one time.
inline constexpr int kRequestsInPool = 4;

struct Instance {
  int ranks() const { return tp * pp; }

  int tp = 1;
  int pp = 1;
  int cp = 1;
  // Each pool draws its own, also when it replaces another.
  std::vector<std::string> formats = {"layer-first"};
  std::vector<int> page_sizes = {16};
  Memory memory = Memory::kHost;
  Path path = Path::kAuto;
  Checksums checksums = Checksums::kStaged;
};

// Instances of one model, each of which can send and receive.
struct Deployment {
  Model model;
  std::vector<Instance> instances;
  bool one_machine = false;
  bool rdma = false;
  int64_t longest_request = 0;  // In tokens.
  int64_t chunk_limit = INT64_MAX;
};

// A tiny one, in which each instance has the means for the path that it forces.
Deployment RandomDeployment(Dice& dice);
Layout RandomLayout(const Deployment& deployment, const Instance& instance, int rank, Dice& dice);

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_DEPLOYMENT_H_
