#include "engine/layout/placement.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

std::string_view IdName(const Group& group, const Placement& placement) {
  return group.state || placement.by_slot ? "slot" : "page";
}

int64_t IdCount(const Group& group, const Placement& placement) {
  return group.pages * (placement.by_slot ? group.page_size : 1);
}

absl::Status CheckIds(const Group& group, const Placement& placement,
                      std::span<const int32_t> ids) {
  const int64_t count = IdCount(group, placement);
  const uint32_t limit = std::min<int64_t>(count, int64_t{INT32_MAX} + 1);
  const auto is_outside = [limit](uint32_t id) { return id >= limit; };
  // Unlike a search, this loop has no early exit, so it is vectorised.
  uint32_t outside = 0;
  for (const int32_t id : ids) outside += is_outside(id);
  if (outside == 0) return absl::OkStatus();
  const auto bad = std::ranges::find_if(ids, is_outside);
  const std::string_view name = IdName(group, placement);
  return Invalid(name, " id ", *bad, " at index ",
                 placement.Entries(group).begin + (bad - ids.begin()),
                 " is out of range: the pool has ", count, " ", name, "s");
}

std::span<const int32_t> TableOf(const Group& group, const Selection& selection) {
  const auto own = selection.group_pages.find(group.name);
  if (own != selection.group_pages.end()) return own->second;
  if (!group.state) return selection.pages;
  if (!selection.state_slot) return {};
  return {&*selection.state_slot, 1};
}

absl::Status AddTable(const Group& group, const Selection& selection, Role role,
                      Placement& placement) {
  std::vector<int32_t>& ids = placement.tables.emplace_back();
  const Range entries = placement.Entries(group);
  if (entries.empty()) return absl::OkStatus();
  const std::span<const int32_t> table = TableOf(group, selection);
  if (std::ssize(table) < entries.end) {
    if (group.state) return Invalid("the selection has no state slot");
    return Invalid("the table is too short: ", selection.tokens, " tokens need ", entries.end, " ",
                   IdName(group, placement), "s, but it has ", table.size());
  }
  ids.assign(table.begin() + entries.begin, table.begin() + entries.end);
  KVHAUL_RETURN_IF_ERROR(CheckIds(group, placement, ids));
  if (role == Role::kSource) return absl::OkStatus();
  if (const std::optional<int32_t> repeat = FindRepeat(ids, IdCount(group, placement))) {
    return Invalid(IdName(group, placement), " id ", *repeat, " is in the destination twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<Placement> WithTables(Placement placement, const Layout& layout,
                                     const Selection& selection, Role role,
                                     std::span<const std::string> groups = {}) {
  for (const auto& [name, unused] : selection.group_pages) {
    if (std::ranges::find(layout.groups, name, &Group::name) == layout.groups.end()) {
      return Invalid("the pool has no group ", Quoted(name));
    }
  }
  placement.by_slot = selection.by_slot;
  for (const Group& group : layout.groups) {
    if (!groups.empty() && std::ranges::find(groups, group.name) == groups.end()) {
      placement.tables.emplace_back();
    } else if (absl::Status status = AddTable(group, selection, role, placement); !status.ok()) {
      return Within(status, "group ", Quoted(group.name));
    }
  }
  return placement;
}

}  // namespace

// Runs on the request path, so its bitmap is kept between calls, and cleared the cheaper way.
std::optional<int32_t> FindRepeat(std::span<const int32_t> ids, int64_t count) {
  thread_local std::vector<uint64_t> seen;
  const size_t word_count = count / 64 + 1;
  seen.resize(std::max(seen.size(), word_count));
  uint64_t* const words = seen.data();
  std::optional<int32_t> repeat;
  for (const uint32_t id : ids) {
    const uint64_t bit = uint64_t{1} << (id % 64);
    if ((words[id / 64] & bit) != 0) repeat = id;
    words[id / 64] |= bit;
  }
  if (word_count <= ids.size()) {
    std::fill_n(words, word_count, 0);
  } else {
    for (const uint32_t id : ids) words[id / 64] = 0;
  }
  return repeat;
}

Range Placement::Entries(const Group& group) const {
  const Range rows = RowShard(group).Local(FinalRows(group, tokens, prefix, reach));
  const bool has_layers =
      std::ranges::any_of(group.fields, [](const Field& field) { return !field.planes.empty(); });
  if (rows.empty() || !has_layers) return {};
  const int per_entry = rows_per_entry(group);
  return {rows.begin / per_entry, (rows.end + per_entry - 1) / per_entry};
}

absl::Status CheckTokens(const Layout& layout, int64_t tokens, int64_t prefix) {
  if (tokens < 0 || tokens > kMaxTokens) {
    return Invalid("a request has 0 to ", kMaxTokens, " tokens, not ", tokens);
  }
  if (prefix < 0 || prefix > tokens) {
    return Invalid("a prefix of ", prefix, " is not within the ", tokens, " tokens");
  }
  for (const Group& group : layout.groups) {
    if (prefix % group.tokens_per_slot != 0) {
      return Invalid("a prefix of ", prefix, " ends inside a slot of group ", Quoted(group.name),
                     ", which has ", group.tokens_per_slot, " tokens in each");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Placement> Place(const Layout& layout, const Selection& selection, Role role,
                                std::span<const std::string> groups) {
  KVHAUL_RETURN_IF_ERROR(CheckTokens(layout, selection.tokens, selection.prefix));
  return WithTables(
      {.tokens = selection.tokens, .prefix = selection.prefix, .reach = selection.tokens}, layout,
      selection, role, groups);
}

absl::StatusOr<Placement> PlaceNothing(const Layout& layout, const Selection& selection) {
  KVHAUL_RETURN_IF_ERROR(CheckTokens(layout, selection.tokens, selection.prefix));
  return WithTables({.tokens = selection.tokens, .prefix = selection.prefix, .reach = kNoTokens},
                    layout, {}, Role::kSource);
}

absl::StatusOr<Placement> PlaceFurther(const Layout& layout, const Placement& before,
                                       const Selection& selection) {
  const int64_t least = std::max<int64_t>(before.reach, 0);
  if (selection.tokens < least || selection.tokens > before.tokens) {
    return Invalid("a pass can bring it to between ", least, " and ", before.tokens,
                   " tokens, not ", selection.tokens);
  }
  KVHAUL_ASSIGN_OR_RETURN(
      Placement after,
      WithTables({.tokens = before.tokens, .prefix = before.prefix, .reach = selection.tokens},
                 layout, selection, Role::kSource));
  for (size_t i = 0; i < before.tables.size(); ++i) {
    const std::vector<int32_t>& given = before.tables[i];
    if (given.empty() || (before.by_slot == after.by_slot &&
                          std::equal(given.begin(), given.end(), after.tables[i].begin())))
      continue;
    return Invalid("group ", Quoted(layout.groups[i].name),
                   ": pages that were published have changed");
  }
  return after;
}

absl::Status CheckTokenRange(int64_t source_tokens, int64_t source_prefix, int64_t tokens,
                             int64_t prefix) {
  if (source_tokens != tokens) {
    return absl::FailedPreconditionError(absl::StrCat(
        "tokens is ", source_tokens, " at the source but ", tokens, " at the destination"));
  }
  if (source_prefix > prefix) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the source leaves out ", source_prefix, " tokens, but the destination has only ", prefix));
  }
  return absl::OkStatus();
}

absl::Status CheckLayer(int layer, int layers) {
  if (layer >= 0 && layer < layers) return absl::OkStatus();
  return Invalid("layer ", layer, " is not among the model's ", layers);
}

absl::Status CheckPlacement(const Layout& layout, const Placement& placement) {
  KVHAUL_RETURN_IF_ERROR(CheckTokens(layout, placement.tokens, placement.prefix));
  if (placement.tables.size() != layout.groups.size()) {
    return Invalid(placement.tables.size(), " tables for ", layout.groups.size(), " groups");
  }
  for (size_t i = 0; i < layout.groups.size(); ++i) {
    const Group& group = layout.groups[i];
    if (std::ssize(placement.tables[i]) != placement.Entries(group).size()) {
      return Invalid("the table of group ", Quoted(group.name), " has the wrong length");
    }
    KVHAUL_RETURN_IF_ERROR(CheckIds(group, placement, placement.tables[i]));
  }
  return absl::OkStatus();
}

}  // namespace kvhaul::engine
