// Simulated memory. Its addresses are made up, so a seed gives the same messages on each run, and a
// wild access is a finding rather than a crash.

#ifndef KVHAUL_TESTS_SIMULATION_MEMORY_H_
#define KVHAUL_TESTS_SIMULATION_MEMORY_H_

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "tests/simulation/world.h"

namespace kvhaul::simulation {

// In place of a value, a byte holds where it came from. So a wrong one is never right by chance.
struct Cell {
  void Damage() { place ^= 1; }

  uint16_t place = 0;  // A hash of its position in the unsharded cache.
  uint16_t send = 0;   // The number of the send that offered it, or 0.
};

// What the protocol may do to a byte of a pool.
enum class Use : uint8_t {
  kForbidden,
  kOpen,     // A live receive has selected it, and is past its fence.
  kWritten,  // That receive has had it.
  kOffered,  // A live send has published it.
};

// The memory of one pool.
struct Arena {
  std::span<const Cell> At(uintptr_t address, int64_t bytes) const {
    return std::span(cells).subspan(address - base, bytes);
  }

  uintptr_t base;
  uint64_t owner;  // An incarnation.
  std::vector<Cell> cells;
  std::vector<Use> uses;
  bool registered = true;
};

// All pools of all processes. It enforces rule 1.
class AddressSpace {
 public:
  explicit AddressSpace(World& world) : world_(world) {}

  Arena& Allocate(uint64_t owner, int64_t bytes);
  // The arena that holds the whole range, or null.
  Arena* Find(uintptr_t address, int64_t bytes);

  // Bytes of the process's own, which must all be in that use. Empty after a violation.
  std::span<const Cell> Read(uint64_t process, uintptr_t address, int64_t bytes, Use use);
  void Write(uint64_t process, uintptr_t address, std::span<const Cell> cells);

 private:
  World& world_;
  std::deque<Arena> arenas_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_MEMORY_H_
