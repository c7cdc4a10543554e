#include "examples/cluster/contents.h"

#include <algorithm>
#include <functional>
#include <span>

namespace replay {
namespace {

// Calls `visit` for each run of bytes that a rank holds of one slot, with a number for its first
// byte that is the same in every sharding. In the default format, a slot's row is one such run.
void ForEachRow(const kvhaul::Pool& pool, const kvhaul::Selection& selection,
                const std::string& key,
                const std::function<void(std::span<uint8_t>, uint64_t)>& visit) {
  for (const kvhaul::Group& group : pool.layout().groups) {
    const kvhaul::Buffers& buffers = group.state ? pool.state_buffers() : pool.kv_buffers();
    const int64_t page = group.state ? *selection.state_slot : selection.pages.front();
    const int64_t dead =
        group.window > 0 ? std::max<int64_t>(selection.tokens - group.window, 0) : 0;
    const int64_t end = group.state ? 1 : selection.tokens / group.tokens_per_slot;
    for (const kvhaul::Field& field : group.fields) {
      const kvhaul::Axis& heads = field.axes.front();
      for (const kvhaul::Plane& plane : field.planes) {
        auto* const base = static_cast<uint8_t*>(buffers.data_ptrs[plane.buffer]) + plane.offset;
        const uint64_t seed =
            std::hash<std::string>()(key + field.name + std::to_string(plane.layer));
        for (int64_t slot = dead / group.tokens_per_slot; slot < end; ++slot) {
          uint8_t* const row = base + (page + slot / group.page_size) * field.page_stride +
                               slot % group.page_size * field.slot_stride;
          visit({row, static_cast<size_t>(heads.size * heads.stride)},
                seed + (slot * heads.total + heads.begin) * heads.stride);
        }
      }
    }
  }
}

uint8_t Byte(uint64_t number) { return number * 0x9e3779b97f4a7c15 >> 56; }

}  // namespace

void Fill(const kvhaul::Pool& pool, const kvhaul::Selection& selection, const std::string& key) {
  ForEachRow(pool, selection, key, [](std::span<uint8_t> row, uint64_t number) {
    for (uint8_t& byte : row) byte = Byte(number++);
  });
}

int64_t CountWrongBytes(const kvhaul::Pool& pool, const kvhaul::Selection& selection,
                        const std::string& key) {
  int64_t wrong = 0;
  ForEachRow(pool, selection, key, [&](std::span<uint8_t> row, uint64_t number) {
    wrong += std::ranges::count_if(row, [&](uint8_t byte) { return byte != Byte(number++); });
  });
  return wrong;
}

}  // namespace replay
