#ifndef KVHAUL_TESTS_SIMULATION_CLERK_H_
#define KVHAUL_TESTS_SIMULATION_CLERK_H_

#include "tests/simulation/deployment.h"
#include "tests/simulation/network.h"

namespace kvhaul::simulation {

inline constexpr char kToken[] = "a shared secret";

// A store that only answers. A job's receivers take the parked bytes in its place, so its answer
// may come at any step of the transfer.
class Clerk {
 public:
  static constexpr char kAddress[] = "clerk:0";

  Clerk(World& world, AddressSpace& memory, Network& network)
      : world_(world),
        process_(world, memory, network,
                 {.instance = "clerk",
                  .incarnation = UINT32_MAX,
                  .address = kAddress,
                  .token = kToken,
                  .silence_limit = kSilenceLimit,
                  .on_event = [this](const Event& event) { AnswerLater(event.id); }}) {}

  Process& process() { return process_; }

  bool full = false;

 private:
  void AnswerLater(uint64_t event) {
    world_.Within(20 * world_.pace.control, [this, event] {
      process_.Call([this, event](engine::Node& node) {
        if (!full) return node.Answer(event, std::string());
        node.Answer(event, absl::ResourceExhaustedError("full"));
      });
    });
  }

  World& world_;
  Process process_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_CLERK_H_
