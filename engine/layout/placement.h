// A selection, checked against a layout and cut down to the table entries that count.

#ifndef KVHAUL_ENGINE_LAYOUT_PLACEMENT_H_
#define KVHAUL_ENGINE_LAYOUT_PLACEMENT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/layout/rows.h"
#include "kvhaul/pool.h"

namespace kvhaul::engine {

struct Placement {
  int64_t tokens = 0;
  int64_t prefix = 0;
  bool by_slot = false;
  std::vector<std::vector<int32_t>> tables;  // By group: the entries that Entries names.
  int64_t reach = INT64_MAX;  // The tokens that they cover, which may be fewer in a streamed send.

  int rows_per_entry(const Group& group) const { return by_slot ? 1 : group.page_size; }
  // Which entries of the group's whole table cover its live rows on this rank.
  Range Entries(const Group& group) const;
};

enum class Role : uint8_t { kSource, kDestination };

// A source may name a page twice; a destination may not. With `groups`, the others get no table.
absl::StatusOr<Placement> Place(const Layout& layout, const Selection& selection, Role role,
                                std::span<const std::string> groups = {});
// An id that is there twice, among ids below `count`.
std::optional<int32_t> FindRepeat(std::span<const int32_t> ids, int64_t count);

// For a streamed send: no pages at first, and then those of `selection.tokens` tokens.
absl::StatusOr<Placement> PlaceNothing(const Layout& layout, const Selection& selection);
absl::StatusOr<Placement> PlaceFurther(const Layout& layout, const Placement& before,
                                       const Selection& selection);

// Whether a source has all the tokens that a destination asks for.
absl::Status CheckTokenRange(int64_t source_tokens, int64_t source_prefix, int64_t tokens,
                             int64_t prefix);
absl::Status CheckLayer(int layer, int layers);

// For what a peer sent: its token range alone, and the whole placement in its layout.
absl::Status CheckTokens(const Layout& layout, int64_t tokens, int64_t prefix);
absl::Status CheckPlacement(const Layout& layout, const Placement& placement);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_PLACEMENT_H_
