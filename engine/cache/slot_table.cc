#include "engine/cache/slot_table.h"

#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/status.h"
#include "transport/memory/allocation.h"

namespace kvhaul::engine {
namespace {

absl::Status OutOfRange(std::string_view what, int64_t id, int64_t index, int64_t count) {
  return Invalid(what, " id ", id, " at index ", index, " is out of range: there are ", count);
}

absl::StatusOr<std::vector<int32_t>> Narrow(std::span<const int64_t> ids, std::string_view what,
                                            int64_t count) {
  std::vector<int32_t> narrow(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0 || ids[i] >= count) return OutOfRange(what, ids[i], i, count);
    narrow[i] = ids[i];
  }
  return narrow;
}

absl::StatusOr<std::vector<int32_t>> ThroughMap(const Indices& indices, int per_id, int64_t slots) {
  KVHAUL_ASSIGN_OR_RETURN(const std::vector<int32_t> logical,
                          Narrow(indices.ids, indices.by_page ? "logical page" : "logical slot",
                                 indices.map.size() / per_id));
  std::vector<int64_t> mapped;
  mapped.reserve(logical.size() * per_id);
  for (const int64_t id : logical) {
    const std::span<const int64_t> part = indices.map.subspan(id * per_id, per_id);
    mapped.insert(mapped.end(), part.begin(), part.end());
  }
  return Narrow(mapped, "mapped slot", slots);
}

}  // namespace

absl::StatusOr<std::optional<int>> GpuOf(const Indices& indices) {
  if (indices.ids.empty()) return std::nullopt;
  const std::optional<int> gpu = transport::Locate(indices.ids.data()).gpu;
  if (indices.map.empty() || transport::Locate(indices.map.data()).gpu == gpu) return gpu;
  return Invalid("the ids and their map are not in the same memory");
}

absl::Status CheckSkippedWord(const int32_t* skipped, int gpu) {
  const transport::Location location = transport::Locate(skipped);
  if (skipped != nullptr && (location.pinned || location.gpu == gpu)) return absl::OkStatus();
  return Invalid("tables on the GPU need `skipped`: a word of that GPU's or of pinned memory");
}

absl::StatusOr<SlotTable> SlotTable::Of(const Indices& indices, bool on_gpu, const Group& group,
                                        Role role) {
  const int per_id = indices.by_page ? group.page_size : 1;
  const int64_t slots = group.pages * group.page_size;
  if (std::ssize(indices.ids) > kMaxSlots / per_id || std::ssize(indices.map) > kMaxSlots) {
    return Invalid("a table names at most ", kMaxSlots, " slots");
  }
  SlotTable table{.rows = std::ssize(indices.ids) * per_id};
  if (on_gpu) {
    table.lookup = {.ids = indices.ids.data(),
                    .map = indices.map.empty() ? nullptr : indices.map.data(),
                    .map_size = static_cast<uint32_t>(indices.map.size()),
                    .slots = static_cast<uint32_t>(slots),
                    .rows_per_id = kernels::Divisor::Of(per_id)};
    return table;
  }
  table.by_slot = !indices.by_page || !indices.map.empty();
  const std::string_view what = table.by_slot ? "slot" : "page";
  const int64_t count = table.by_slot ? slots : group.pages;
  KVHAUL_ASSIGN_OR_RETURN(table.ids, indices.map.empty() ? Narrow(indices.ids, what, count)
                                                         : ThroughMap(indices, per_id, slots));
  if (role == Role::kSource) return table;
  if (const std::optional<int32_t> repeat = FindRepeat(table.ids, count)) {
    return Invalid(what, " id ", *repeat, " is in the destination twice");
  }
  return table;
}

void SlotTable::Guide(kernels::Side& side) const {
  side.looked_up = lookup.ids != nullptr;
  side.table = side.looked_up ? nullptr : ids.data();
  side.by_slot = by_slot;
}

}  // namespace kvhaul::engine
