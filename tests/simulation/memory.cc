#include "tests/simulation/memory.h"

#include <algorithm>

namespace kvhaul::simulation {
namespace {

constexpr int kArenaBits = 32;

}  // namespace

Arena& AddressSpace::Allocate(uint64_t owner, int64_t bytes) {
  const uintptr_t base = (arenas_.size() + 1) << kArenaBits;
  return arenas_.emplace_back(base, owner, std::vector<Cell>(bytes), std::vector<Use>(bytes));
}

Arena* AddressSpace::Find(uintptr_t address, int64_t bytes) {
  const size_t index = (address >> kArenaBits) - 1;
  if (index >= arenas_.size()) return nullptr;
  Arena& arena = arenas_[index];
  return address - arena.base + bytes <= arena.cells.size() ? &arena : nullptr;
}

std::span<const Cell> AddressSpace::Read(uint64_t process, uintptr_t address, int64_t bytes,
                                         Use use) {
  const Arena* arena = Find(address, bytes);
  if (arena != nullptr && arena->owner == process &&
      std::count(&arena->uses[address - arena->base], &arena->uses[address - arena->base] + bytes,
                 use) == bytes) {
    return arena->At(address, bytes);
  }
  world_.Violate("rule 1: a gather reads what no live transfer offers, at ", absl::Hex(address));
  return {};
}

void AddressSpace::Write(uint64_t process, uintptr_t address, std::span<const Cell> cells) {
  Arena* arena = Find(address, cells.size());
  if (arena == nullptr || arena->owner != process) {
    return world_.Violate("rule 1: a write outside the writer's pools, at ", absl::Hex(address));
  }
  const size_t offset = address - arena->base;
  for (Use& use : std::span(arena->uses).subspan(offset, cells.size())) {
    if (use == Use::kWritten) {
      return world_.Violate("rule 4: a byte is written twice, near ", absl::Hex(address));
    }
    if (use != Use::kOpen) {
      return world_.Violate("rule 1: a write outside the rows of a live receive, near ",
                            absl::Hex(address));
    }
    use = Use::kWritten;
  }
  std::ranges::copy(cells, &arena->cells[offset]);
}

}  // namespace kvhaul::simulation
