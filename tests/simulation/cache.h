#ifndef KVHAUL_TESTS_SIMULATION_CACHE_H_
#define KVHAUL_TESTS_SIMULATION_CACHE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/protocol/io.h"
#include "tests/simulation/memory.h"

namespace kvhaul::simulation {

// One selected byte of a request.
struct Byte {
  uint32_t offset;  // In the arena.
  uint16_t place;
  int16_t layer;
  int32_t token;  // State counts as the last token's.
};

// A pool as a serving engine sees it: memory, and pages to hand out.
class Cache {
 public:
  Cache(uint64_t id, Layout layout, Memory memory, uint64_t owner, AddressSpace& space, Dice& dice);

  const engine::LocalPool& pool() const { return pool_; }
  const Layout& layout() const { return *pool_.layout; }
  Arena& arena() const { return *arena_; }

  // The pages that came back last go out first. Nothing if it is full.
  std::optional<Selection> Take(int64_t tokens, int64_t prefix);
  void GiveBack(const Selection& selection);

  // From the formula in kvhaul/layout.h, with nothing from the planner or the kernels.
  std::vector<Byte> Locate(const Selection& selection) const;

 private:
  void LocateField(const Group& group, const Field& field, const Selection& selection,
                   std::vector<Byte>& bytes) const;

  engine::LocalPool pool_;
  Arena* arena_;
  int page_size_ = 1;
  std::vector<int32_t> free_pages_;
  std::vector<int32_t> free_state_slots_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_CACHE_H_
