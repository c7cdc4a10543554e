#include "engine/layout/validate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "base/status_macros.h"
#include "engine/layout/sizes.h"
#include "engine/limits.h"
#include "engine/status.h"

namespace kvhaul {
namespace engine {
namespace {

constexpr size_t kMaxAxes = 3;

template <typename Named>
absl::Status ValidateNames(const std::vector<Named>& items, std::string_view kind, size_t most) {
  if (items.size() > most) {
    return Invalid("there are ", items.size(), " of kind ", kind, ", past the limit of ", most);
  }
  std::set<std::string_view> seen;
  for (const Named& item : items) {
    if (item.name.empty() || item.name.size() > kMaxNameBytes) {
      return Invalid("each ", kind, " needs a name of 1 to ", kMaxNameBytes, " bytes");
    }
    if (!seen.insert(item.name).second)
      return Invalid(kind, " ", Quoted(item.name), " is there twice");
  }
  return absl::OkStatus();
}

// Sorted by stride, each dimension must step over all that the smaller ones span. Otherwise two
// elements could share bytes, and a receive would write one over the other.
absl::Status ValidateStrides(const Group& group, const Field& field) {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> dimensions = {
      {field.page_stride, group.pages, "page"}, {field.slot_stride, group.page_size, "slot"}};
  for (const Axis& axis : field.axes) dimensions.emplace_back(axis.stride, axis.size, axis.name);
  std::ranges::sort(dimensions);
  int64_t span = SizeOf(field.dtype);
  for (const auto& [stride, size, name] : dimensions) {
    if (stride < 0) return Invalid("the ", Quoted(name), " stride is negative");
    if (stride > kMaxPoolBytes / size) {
      return Invalid(size, " steps of the ", Quoted(name), " stride, ", stride,
                     ", would overflow the limit of ", kMaxPoolBytes, " bytes");
    }
    if (size > 1 && stride < span) {
      return Invalid("the ", Quoted(name), " stride, ", stride, ", is less than the ", span,
                     " bytes within one step, so elements overlap");
    }
    span += (size - 1) * stride;
  }
  return absl::OkStatus();
}

absl::Status ValidatePlanes(const Field& field, int layers) {
  int previous = -1;
  for (const Plane& plane : field.planes) {
    if (plane.layer < 0 || plane.layer >= layers) {
      return Invalid("layer ", plane.layer, " is not among the model's ", layers);
    }
    if (plane.layer <= previous) {
      return Invalid("planes must be by rising layer, but ", plane.layer, " follows ", previous);
    }
    previous = plane.layer;
    if (plane.buffer < 0 || plane.buffer >= kMaxBuffers || plane.offset < 0 ||
        plane.offset > kMaxPoolBytes) {
      return Invalid("layer ", plane.layer, " has buffer ", plane.buffer, " and offset ",
                     plane.offset, ", which is out of range");
    }
    if (!std::isfinite(plane.scale)) {
      return Invalid("layer ", plane.layer, " has the scale ", plane.scale);
    }
  }
  return absl::OkStatus();
}

// Planes may interleave in many ways, so this catches only the usual slip: a forgotten buffer or
// offset. Groups may share bytes, as long as their tables name different pages.
absl::Status ValidateStarts(const Group& group) {
  std::map<std::pair<int, int64_t>, std::pair<const Field*, int>> starts;
  for (const Field& field : group.fields) {
    for (const Plane& plane : field.planes) {
      const auto [at, is_new] =
          starts.try_emplace({plane.buffer, plane.offset}, &field, plane.layer);
      if (is_new) continue;
      const auto [other, other_layer] = at->second;
      return Invalid("layer ", other_layer, " of ", Quoted(other->name), " and layer ", plane.layer,
                     " of ", Quoted(field.name), " both start at offset ", plane.offset,
                     " of buffer ", plane.buffer);
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateGroup(const Group& group, int layers) {
  KVHAUL_RETURN_IF_ERROR(ValidatePaging(group));
  KVHAUL_RETURN_IF_ERROR(ValidateNames(group.fields, "field", kMaxFields));
  for (const Field& field : group.fields) {
    KVHAUL_RETURN_IF_ERROR(ValidateShape(field));
    absl::Status status = ValidateStrides(group, field);
    status.Update(ValidatePlanes(field, layers));
    KVHAUL_RETURN_IF_ERROR(Within(status, "field ", Quoted(field.name)));
  }
  return ValidateStarts(group);
}

// The strides bound one plane. This bounds all of them together, and the largest request.
absl::Status ValidateTotals(const Layout& layout) {
  double pool = 0;
  double request = 0;
  for (const Group& group : layout.groups) {
    const double slot = SlotBytes(group);
    pool += slot * group.pages * group.page_size;
    request += slot * (group.state ? 1 : kMaxTokens);
  }
  if (pool <= kMaxPoolBytes && request <= 0x1p62) return absl::OkStatus();
  return Invalid("the layout's size would overflow: its pool has ", pool,
                 " bytes, and the limit is ", kMaxPoolBytes);
}

}  // namespace

absl::Status ValidateTokenShard(const TokenShard& shard, int tokens_per_slot) {
  if (shard.ranks < 1 || shard.ranks > kMaxRanks || shard.rank < 0 || shard.rank >= shard.ranks ||
      shard.interleave < 1) {
    return Invalid("there is no token shard ", shard.rank, " of ", shard.ranks, " with interleave ",
                   shard.interleave);
  }
  if (shard.ranks > 1 && shard.interleave % tokens_per_slot != 0) {
    return Invalid("the interleave, ", shard.interleave, ", would split a slot of ",
                   tokens_per_slot, " tokens");
  }
  return absl::OkStatus();
}

absl::Status ValidatePaging(const Group& group) {
  if (group.page_size < 1)
    return Invalid("the page size must be at least 1, not ", group.page_size);
  if (group.pages < 1) {
    return Invalid("there must be at least 1 ", group.state ? "state slot" : "page", ", not ",
                   group.pages);
  }
  if (group.pages > kMaxSlots / group.page_size) {
    return Invalid(group.pages, " pages of ", group.page_size, " would overflow the limit of ",
                   kMaxSlots, " slots");
  }
  if (group.tokens_per_slot < 1 || group.window < 0) {
    return Invalid("tokens_per_slot is ", group.tokens_per_slot, " and window is ", group.window,
                   "; the least are 1 and 0");
  }
  KVHAUL_RETURN_IF_ERROR(ValidateTokenShard(group.shard, group.tokens_per_slot));
  if (group.state && (group.page_size != 1 || group.tokens_per_slot != 1 || group.window != 0 ||
                      group.shard.ranks != 1)) {
    return Invalid("state has one slot for each request, so no page size, window or token shard");
  }
  return absl::OkStatus();
}

absl::Status ValidateShape(const Field& field) {
  absl::Status status = ValidateNames(field.axes, "axis", kMaxAxes);
  if (SizeOf(field.dtype) == 0) status.Update(Invalid("its type is unknown"));
  for (const Axis& axis : field.axes) {
    if (axis.size < 1 || axis.begin < 0 || axis.total < axis.size ||
        axis.begin > axis.total - axis.size) {
      status.Update(Invalid("axis ", Quoted(axis.name), " holds ", axis.size, " from ", axis.begin,
                            ", which is empty or not within its total of ", axis.total));
    }
  }
  if (RoughRowBytes(field) > kMaxRowBytes) {
    status.Update(Invalid("one slot would overflow the limit of ", kMaxRowBytes, " bytes"));
  }
  return Within(status, "field ", Quoted(field.name));
}

absl::Status ValidateLayout(const Layout& layout) {
  if (layout.layers < 1 || layout.layers > kMaxLayers) {
    return Invalid("a model has 1 to ", kMaxLayers, " layers, not ", layout.layers);
  }
  if (layout.groups.empty()) return Invalid("the layout has no group");
  KVHAUL_RETURN_IF_ERROR(ValidateNames(layout.groups, "group", kMaxGroups));
  for (const Group& group : layout.groups) {
    KVHAUL_RETURN_IF_ERROR(
        Within(ValidateGroup(group, layout.layers), "group ", Quoted(group.name)));
  }
  return ValidateTotals(layout);
}

}  // namespace engine

Status Layout::Validate() const { return engine::ToPublic(engine::ValidateLayout(*this)); }

}  // namespace kvhaul
