#ifndef KVHAUL_TESTS_SIMULATION_FORGER_H_
#define KVHAUL_TESTS_SIMULATION_FORGER_H_

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tests/simulation/world.h"

namespace kvhaul::simulation {

// Spoils the envelopes of a peer that has the token. Most lies end the link, so each forger picks
// on only some kinds of message, and lets the talk get that far.
class Forger {
 public:
  explicit Forger(World& world);

  void Tamper(int channel, std::string& envelope);

 private:
  // These take and give serialized messages.
  void Forge(std::string message, std::vector<std::string>& out, std::vector<std::string>& held);
  void MutateField(std::string& message);
  void MutateBytes(std::string& bytes);
  uint64_t Mutated(uint64_t number);

  World& world_;
  Dice& dice_;
  std::set<std::string_view> targets_;
  std::vector<std::string> seen_;
  std::map<int, std::vector<std::string>> held_;  // By channel, until its next envelope.
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_FORGER_H_
