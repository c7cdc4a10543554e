#include "tests/support/contents.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

namespace kvhaul::test {
namespace {

uint64_t Mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 32);
}

struct Byte {
  int64_t offset = 0;
  uint64_t identity = 0;
};

// The bytes of one slot of one plane.
std::vector<Byte> RowOf(const Field& field) {
  std::vector<Byte> row(SizeOf(field.dtype));
  for (int i = 0; i < std::ssize(row); ++i) row[i] = {i, Mix(1, i + 2)};
  for (const Axis& axis : field.axes | std::views::reverse) {
    std::vector<Byte> wider;
    for (int64_t i = 0; i < axis.size; ++i) {
      for (const Byte& byte : row) {
        wider.push_back({byte.offset + i * axis.stride, Mix(byte.identity, axis.begin + i)});
      }
    }
    row = std::move(wider);
  }
  return row;
}

void PaintRow(std::span<const Byte> row, uint64_t hash, uint8_t* start) {
  for (const Byte& byte : row) start[byte.offset] = Mix(hash, byte.identity) >> 56;
}

void PaintField(const Group& group, const Field& field, const Buffers& buffers,
                const Selection& selection, uint64_t seed) {
  const std::vector<Byte> row = RowOf(field);
  for (const Plane& plane : field.planes) {
    const uint64_t hash = Mix(Mix(seed, std::hash<std::string>()(field.name)), plane.layer);
    uint8_t* const base = static_cast<uint8_t*>(buffers.data_ptrs[plane.buffer]) + plane.offset;
    if (group.state) {
      PaintRow(row, hash, base + *selection.state_slot * field.page_stride);
      continue;
    }
    for (int64_t token = selection.prefix; token < selection.tokens; ++token) {
      PaintRow(row, Mix(hash, token),
               base + selection.pages[token / group.page_size] * field.page_stride +
                   token % group.page_size * field.slot_stride);
    }
  }
}

}  // namespace

Model TinyHybrid() {
  return {.name = "tiny-hybrid",
          .layers = 4,
          .attention = {{.layers = {1, 3}, .heads = 4, .key_size = 64, .value_size = 64}},
          .recurrent = {{.layers = {0, 2},
                         .conv = {{"conv_x", 4, 16}, {"conv_b", 2, 16}, {"conv_c", 2, 16}},
                         .conv_steps = 3,
                         .heads = 4,
                         .rows = 16,
                         .columns = 32}}};
}

Model OddRows() {
  Model model{.name = "odd-rows", .dtype = DType::kUint8};
  for (const int bytes : {1, 6, 92, 132, 576, 656}) {
    model.attention.push_back(
        {.name = std::to_string(bytes), .layers = {model.layers++}, .latent_size = bytes});
  }
  return model;
}

Model OneBuffer() {
  return {.name = "one-buffer", .layers = 1, .attention = {{.layers = {0}, .latent_size = 2048}}};
}

Buffers ShapeOfBuffers(const Layout& layout, bool state) {
  Buffers buffers;
  for (const Group& group : layout.groups) {
    if (group.state != state) continue;
    for (const Field& field : group.fields) {
      int64_t extent = SizeOf(field.dtype) + (group.pages - 1) * field.page_stride +
                       (group.page_size - 1) * field.slot_stride;
      for (const Axis& axis : field.axes) extent += (axis.size - 1) * axis.stride;
      for (const Plane& plane : field.planes) {
        const size_t count = std::max<size_t>(buffers.lengths.size(), plane.buffer + 1);
        buffers.lengths.resize(count);
        buffers.item_sizes.resize(count);
        size_t& length = buffers.lengths[plane.buffer];
        size_t& item_size = buffers.item_sizes[plane.buffer];
        length = std::max<size_t>(length, plane.offset + extent);
        item_size = std::max<size_t>(item_size, field.page_stride);
      }
    }
  }
  buffers.data_ptrs.resize(buffers.lengths.size());
  return buffers;
}

void Paint(const Layout& layout, const Buffers& kv, const Buffers& state,
           const Selection& selection, uint64_t seed) {
  for (const Group& group : layout.groups) {
    for (const Field& field : group.fields) {
      PaintField(group, field, group.state ? state : kv, selection, Mix(1, seed));
    }
  }
}

}  // namespace kvhaul::test
