#ifndef KVHAUL_TESTS_SIMULATION_PROCESS_H_
#define KVHAUL_TESTS_SIMULATION_PROCESS_H_

#include <array>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/protocol/node.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/world.h"

namespace kvhaul::simulation {

class Network;

// One incarnation of an agent: a node, its loop, and all of its Io but the network. It must outlive
// the tasks that it has given to the world.
class Process final : public engine::Io {
 public:
  using Mover = absl::AnyInvocable<void(uintptr_t from, uintptr_t to, int64_t bytes)>;

  Process(World& world, AddressSpace& memory, Network& network, engine::NodeConfig config);

  const engine::NodeConfig& config() const { return config_; }
  uint64_t id() const { return config_.incarnation; }
  std::string name() const { return absl::StrCat(config_.address, "#", id()); }
  Time born() const { return born_; }
  bool dead() const { return dead_; }
  bool closed() const { return closed_; }
  bool frozen() const { return frozen_; }
  int slots_in_use() const { return node_.slots_in_use(); }

  // On the loop: now, or after a freeze. A call is dropped once the node is closed.
  void Complete(Task task);
  void Call(absl::AnyInvocable<void(engine::Node&)> call);

  // Stops the loop. Copies and reads that have begun go on, as they would on a GPU or a NIC.
  void Freeze(Duration duration);
  // From now on nothing that it does has an effect, so it can be shut down in peace.
  void Die();
  void Close();

  // A staging slot is for one operation at a time. An empty chunk needs none.
  void Occupy(const engine::Chunk& chunk);
  void Vacate(const engine::Chunk& chunk);
  std::span<Cell> Slot(const engine::Chunk& chunk);

  // Moves each box at some moment within the time that it returns.
  Duration MoveWithin(Duration longest, const std::vector<kernels::Box>& boxes, Mover mover);
  // Writes what was read from a peer's pool, which only an audit would find damaged.
  void WriteRead(uintptr_t to, std::span<const Cell> cells);

  Time Now() const override { return world_.now(); }
  std::string RandomBytes(size_t count) override;
  std::unique_ptr<engine::Channel> Dial(const std::string& address) override;
  void Gather(std::vector<engine::Share> shares, const engine::Chunk& chunk,
              engine::Summed done) override;
  void Scatter(std::vector<engine::Share> shares, const engine::Chunk& chunk,
               engine::Summed done) override;
  void Copy(std::vector<kernels::Box> boxes, Memory from, Memory to, engine::Done done) override;
  void Map(const wire::Access& access, std::shared_ptr<const Layout> layout,
           absl::AnyInvocable<void(Mapped)> done) override;
  void Unmap(std::unique_ptr<engine::MappedPool> pool, Task done) override;

 private:
  // Gets the address in the pool, and the same bytes in the slot.
  using Stager = absl::AnyInvocable<void(uintptr_t address, std::span<Cell> staged)>;

  void Thaw();
  void Turn();
  void WakeAt(Time time);
  void CompleteAfter(Duration delay, Task task);
  void Launch(const std::vector<kernels::Box>& boxes, Mover mover, engine::Done done);
  void Stage(const std::vector<engine::Share>& shares, const engine::Chunk& chunk, bool from_slot,
             Stager stager, engine::Summed done);
  Mapped OpenMapping(const wire::Access& access, const Layout& layout);

  World& world_;
  AddressSpace& memory_;
  Network& network_;
  engine::NodeConfig config_;
  Time born_;
  bool dead_ = false;
  bool closed_ = false;
  bool frozen_ = false;
  std::vector<Task> after_thaw_;
  Time wake_ = Time::max();
  std::array<std::vector<Cell>, 2 * engine::kSlotsEachWay> slots_;
  std::set<int> occupied_;
  std::multiset<const Arena*> mapped_;
  engine::Node node_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_PROCESS_H_
