#include "tests/simulation/cache.h"

#include <functional>
#include <numeric>

#include "engine/layout/sizes.h"
#include "tests/simulation/deployment.h"

namespace kvhaul::simulation {
namespace {

constexpr int64_t kGuardBytes = 8;

uint64_t Mix(uint64_t hash, uint64_t value) {
  hash = (hash + value + 1) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

uint64_t Hash(const std::string& name) { return std::hash<std::string>()(name); }

std::vector<int32_t> ShuffledIds(int64_t count, Dice& dice) {
  std::vector<int32_t> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  for (int32_t& id : ids) std::swap(id, dice.Among(ids));
  return ids;
}

struct RowByte {
  int64_t offset;
  uint64_t place;  // A sum over the axes, so their order does not matter.
};

std::vector<RowByte> RowOf(const Field& field) {
  std::vector<RowByte> row(SizeOf(field.dtype));
  for (int i = 0; i < std::ssize(row); ++i) row[i] = {i, Mix(Hash(field.name), i)};
  for (const Axis& axis : field.axes) {
    std::vector<RowByte> wider;
    wider.reserve(row.size() * axis.size);
    for (int64_t i = 0; i < axis.size; ++i) {
      const uint64_t place = Mix(Hash(axis.name), axis.begin + i);
      for (const RowByte& byte : row) {
        wider.push_back({byte.offset + i * axis.stride, byte.place + place});
      }
    }
    row = std::move(wider);
  }
  return row;
}

struct Row {
  int64_t token;
  int64_t slot;
};

std::vector<Row> SelectedRows(const Group& group, const Selection& selection) {
  if (group.state) return {{selection.tokens - 1, *selection.state_slot}};
  std::vector<Row> rows;
  int64_t held = 0;
  for (int64_t token = 0; token < selection.tokens; ++token) {
    if (token / group.shard.interleave % group.shard.ranks != group.shard.rank) continue;
    const int64_t slot =
        selection.pages[held / group.page_size] * group.page_size + held % group.page_size;
    ++held;
    const bool in_window = group.window == 0 || token >= selection.tokens - group.window;
    if (token >= selection.prefix && in_window) rows.push_back({token, slot});
  }
  return rows;
}

}  // namespace

Cache::Cache(uint64_t id, Layout layout, Memory memory, uint64_t owner, AddressSpace& space,
             Dice& dice)
    : pool_{.id = id, .name = "kv", .layout = std::make_shared<const Layout>(std::move(layout))},
      free_state_slots_(ShuffledIds(kRequestsInPool, dice)) {
  pool_.memory.assign(pool_.layout->groups.size(), memory);
  for (const Group& group : pool_.layout->groups) {
    if (group.state) continue;
    page_size_ = group.page_size;
    free_pages_ = ShuffledIds(group.pages, dice);
  }

  engine::Addresses& addresses = pool_.addresses;
  int64_t bytes = kGuardBytes;
  for (const bool state : {false, true}) {
    for (const engine::BufferShape& shape : engine::BufferShapes(*pool_.layout, state)) {
      (state ? addresses.state : addresses.kv).push_back(bytes);
      bytes += shape.length + kGuardBytes;
    }
  }
  arena_ = &space.Allocate(owner, bytes);
  wire::Access& access = pool_.access;
  for (uintptr_t& address : addresses.kv) access.add_kv_addresses(address += arena_->base);
  for (uintptr_t& address : addresses.state) access.add_state_addresses(address += arena_->base);
  access.set_sharing(absl::StrCat(arena_->base));
  wire::Access::Key& key = *access.add_keys();
  key.set_address(arena_->base);
  key.set_length(bytes);
}

std::optional<Selection> Cache::Take(int64_t tokens, int64_t prefix) {
  if (free_state_slots_.empty()) return std::nullopt;
  const auto take = [](std::vector<int32_t>& ids) {
    const int32_t id = ids.back();
    ids.pop_back();
    return id;
  };
  Selection selection{.tokens = tokens, .prefix = prefix, .state_slot = take(free_state_slots_)};
  while (std::ssize(selection.pages) * page_size_ < tokens) {
    selection.pages.push_back(take(free_pages_));
  }
  return selection;
}

void Cache::GiveBack(const Selection& selection) {
  free_pages_.insert(free_pages_.end(), selection.pages.begin(), selection.pages.end());
  free_state_slots_.push_back(*selection.state_slot);
}

std::vector<Byte> Cache::Locate(const Selection& selection) const {
  std::vector<Byte> bytes;
  for (const Group& group : layout().groups) {
    for (const Field& field : group.fields) LocateField(group, field, selection, bytes);
  }
  return bytes;
}

void Cache::LocateField(const Group& group, const Field& field, const Selection& selection,
                        std::vector<Byte>& bytes) const {
  const std::vector<RowByte> row = RowOf(field);
  for (const auto [token, slot] : SelectedRows(group, selection)) {
    for (const Plane& plane : field.planes) {
      const int64_t start = pool_.addresses.Of(group, plane) - arena_->base +
                            slot / group.page_size * field.page_stride +
                            slot % group.page_size * field.slot_stride;
      const uint64_t row_place = Mix(Mix(Hash(group.name), plane.layer), token);
      for (const RowByte& byte : row) {
        bytes.emplace_back(start + byte.offset, Mix(row_place, byte.place), plane.layer, token);
      }
    }
  }
}

}  // namespace kvhaul::simulation
