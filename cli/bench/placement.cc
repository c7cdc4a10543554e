#include "cli/bench/placement.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace kvhaul::cli {
namespace {

// How many of the slots that the first `tokens` fill lie on this rank.
int64_t OwnSlots(const Group& group, int64_t tokens) {
  const int64_t interleave = group.shard.interleave;
  const int64_t cycle = interleave * group.shard.ranks;
  const int64_t rest =
      std::clamp<int64_t>(tokens % cycle - group.shard.rank * interleave, 0, interleave);
  return (tokens / cycle * interleave + rest) / group.tokens_per_slot;
}

// The entries of a page table that hold live tokens. The table ends with them.
struct LiveEntries {
  int64_t begin = 0;
  int64_t end = 0;
};

LiveEntries LiveEntriesOf(const Group& group, int64_t tokens) {
  const int64_t dead = group.window > 0 ? std::max<int64_t>(tokens - group.window, 0) : 0;
  const int64_t first = OwnSlots(group, dead);
  const int64_t last = OwnSlots(group, tokens);
  const int64_t end = (last + group.page_size - 1) / group.page_size;
  return {first < last ? first / group.page_size : end, end};
}

}  // namespace

int64_t PagesNeeded(const Group& group, int64_t tokens) {
  if (group.state) return 1;
  const LiveEntries live = LiveEntriesOf(group, tokens);
  return live.end - live.begin;
}

std::vector<Selection> Place(const Layout& layout, std::span<const int64_t> lengths,
                             uint64_t seed) {
  std::vector<Selection> selections;
  selections.reserve(lengths.size());
  for (int64_t tokens : lengths) selections.push_back({.tokens = tokens});

  std::mt19937_64 random(seed);
  for (const Group& group : layout.groups) {
    std::vector<int32_t> pages(group.pages);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, random);
    auto unused = pages.begin();
    for (Selection& selection : selections) {
      if (group.state) {
        selection.state_slot = *unused++;
        continue;
      }
      const LiveEntries live = LiveEntriesOf(group, selection.tokens);
      std::vector<int32_t>& table = selection.group_pages[group.name];
      table.assign(live.end, -1);
      for (int64_t entry = live.begin; entry < live.end; ++entry) table[entry] = *unused++;
    }
  }
  return selections;
}

}  // namespace kvhaul::cli
