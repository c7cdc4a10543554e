#ifndef KVHAUL_TESTS_SIMULATION_NETWORK_H_
#define KVHAUL_TESTS_SIMULATION_NETWORK_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/protocol/io.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/process.h"
#include "tests/simulation/world.h"

namespace kvhaul::simulation {

// Connections that promise what io.h does and no more: envelopes keep their order, and chunks,
// reads and their completions keep none.
class Network {
 public:
  // Sees each envelope as it leaves, and may change it. `channel` stands for its sending end.
  using Tap = absl::AnyInvocable<void(const Process& from, int channel, std::string& envelope)>;

  Network(World& world, AddressSpace& memory, bool rdma);
  ~Network();

  void AddTap(Tap tap) { taps_.push_back(std::move(tap)); }
  void Listen(Process& process) { listeners_[process.config().address] = &process; }
  std::unique_ptr<engine::Channel> Dial(Process& from, const std::string& address);

  // From now on, nothing passes on the present connections between the two. With `noticed` both
  // ends get an error, and otherwise only silence. Returns whether there were any.
  bool Cut(const Process& a, const Process& b, bool noticed);
  // Whether some receiver still waits for the connection that its reads need.
  bool connecting() const { return connecting_ > 0; }

 private:
  class End;
  class Handle;

  End& NewEnd(Process& process);
  void Accept(End& caller, const std::string& address);

  World& world_;
  AddressSpace& memory_;
  bool rdma_;
  int connecting_ = 0;
  std::vector<Tap> taps_;
  std::map<std::string, Process*> listeners_;
  std::vector<std::unique_ptr<End>> ends_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_NETWORK_H_
