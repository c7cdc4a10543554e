// A request's rows in a group: one for each slot that it fills, numbered from its first token.

#ifndef KVHAUL_ENGINE_LAYOUT_ROWS_H_
#define KVHAUL_ENGINE_LAYOUT_ROWS_H_

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "kvhaul/layout.h"

namespace kvhaul::engine {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool Contains(Range other) const { return begin <= other.begin && other.end <= end; }
  bool operator==(const Range&) const = default;
};

// Less than any count of tokens: even a request of none has state.
inline constexpr int64_t kNoTokens = -1;

// The rows to move for a request of `tokens` whose first `prefix` are left out.
inline Range LiveRows(const Group& group, int64_t tokens, int64_t prefix) {
  if (group.state) return {0, 1};
  const int64_t first = group.window == 0 ? prefix : std::max(prefix, tokens - group.window);
  return {first / group.tokens_per_slot, tokens / group.tokens_per_slot};
}

// Those of them that are final once the first `done` tokens are. State is final only at the end.
inline Range FinalRows(const Group& group, int64_t tokens, int64_t prefix, int64_t done) {
  const Range live = LiveRows(group, tokens, prefix);
  if (done >= tokens) return live;
  return {live.begin, group.state ? 0 : std::max(live.begin, done / group.tokens_per_slot)};
}

// The rows that one context-parallel rank holds. Its tables number them locally, without gaps.
class RowShard {
 public:
  RowShard(const TokenShard& shard, int tokens_per_slot)
      : run_(shard.ranks == 1 ? 1 : shard.interleave / tokens_per_slot),
        period_(run_ * shard.ranks),
        first_(run_ * shard.rank) {}
  explicit RowShard(const Group& group) : RowShard(group.shard, group.tokens_per_slot) {}

  bool whole() const { return run_ == period_; }
  bool Holds(int64_t row) const { return Local(row + 1) > Local(row); }

  // How many of the rows before `row` the rank holds.
  int64_t Local(int64_t row) const {
    return row / period_ * run_ + std::clamp<int64_t>(row % period_ - first_, 0, run_);
  }
  Range Local(Range rows) const { return {Local(rows.begin), Local(rows.end)}; }
  int64_t Global(int64_t local) const { return local / run_ * period_ + first_ + local % run_; }

  // Whether a long enough request has a row that both hold.
  bool Meets(const RowShard& other) const {
    const int64_t step = std::gcd(period_, other.period_);
    const int64_t ahead = ((other.first_ - first_) % step + step) % step;
    return ahead < run_ || step - ahead < other.run_;
  }

  bool operator==(const RowShard&) const = default;

 private:
  int64_t run_;
  int64_t period_;
  int64_t first_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_ROWS_H_
