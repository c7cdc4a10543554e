#include "tests/engine/route/reference.h"

#include <functional>
#include <span>
#include <string>

#include "tests/kernels/copier.h"

namespace kvhaul::testing {
namespace {

uint64_t Hash(const std::string& name) { return std::hash<std::string>()(name); }

int64_t SlotOf(const Group& group, const Selection& selection, int64_t local_row) {
  const auto own = selection.group_pages.find(group.name);
  const bool has_own = own != selection.group_pages.end();
  if (group.state) return has_own ? own->second.at(0) : *selection.state_slot;
  const std::vector<int32_t>& table = has_own ? own->second : selection.pages;
  if (selection.by_slot) return table.at(local_row);
  return table.at(local_row / group.page_size) * group.page_size + local_row % group.page_size;
}

// An element of one slot. Its id is a sum over the axes, so their order does not matter.
struct Element {
  int64_t offset;
  uint64_t id;
};

std::vector<Element> ElementsOfSlot(const Field& field) {
  std::vector<Element> elements = {{0, Hash(field.name)}};
  for (const Axis& axis : field.axes) {
    const uint64_t name = Hash(axis.name);
    std::vector<Element> longer;
    for (const Element& element : elements) {
      for (int64_t i = axis.begin; i < axis.begin + axis.size; ++i) {
        longer.push_back(
            {element.offset + (i - axis.begin) * axis.stride, element.id + Mix(name + i)});
      }
    }
    elements = std::move(longer);
  }
  return elements;
}

int64_t WriteField(const Rank& rank, const Group& group, const Field& field,
                   std::span<const Row> rows, Bytes& arena) {
  const std::vector<Element> elements = ElementsOfSlot(field);
  const int size = SizeOf(field.dtype);
  int64_t written = 0;
  for (const Plane& plane : field.planes) {
    const int64_t buffer = (group.state ? rank.state_buffers : rank.kv_buffers).at(plane.buffer);
    for (size_t local = 0; local < rows.size(); ++local) {
      if (!rows[local].live) continue;
      const int64_t slot = SlotOf(group, rank.selection, local);
      const int64_t start = buffer + plane.offset + slot / group.page_size * field.page_stride +
                            slot % group.page_size * field.slot_stride;
      const uint64_t row_id = Mix(Mix(Hash(group.name) + plane.layer) + rows[local].position);
      for (const Element& element : elements) {
        const uint64_t value = Mix(row_id + element.id);
        for (int byte = 0; byte < size; ++byte) {
          arena.at(start + element.offset + byte) = (value >> 8 * byte) | kPayloadBit;
        }
        written += size;
      }
    }
  }
  return written;
}

}  // namespace

std::vector<Row> HeldRows(const Group& group, const Selection& selection) {
  if (group.state) return {{0, true}};
  std::vector<Row> rows;
  const int step = group.tokens_per_slot;
  for (int64_t token = 0; token + step <= selection.tokens; token += step) {
    if (token / group.shard.interleave % group.shard.ranks != group.shard.rank) continue;
    const bool in_window = group.window == 0 || token + step > selection.tokens - group.window;
    rows.push_back({token / step, token >= selection.prefix && in_window});
  }
  return rows;
}

int64_t WriteLiveElements(const Rank& rank, Bytes& arena) {
  int64_t written = 0;
  for (const Group& group : rank.layout.groups) {
    const std::vector<Row> rows = HeldRows(group, rank.selection);
    for (const Field& field : group.fields) written += WriteField(rank, group, field, rows, arena);
  }
  return written;
}

}  // namespace kvhaul::testing
