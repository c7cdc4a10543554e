#include "engine/layout/sizes.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "engine/layout/rows.h"

namespace kvhaul {
namespace engine {
namespace {

int64_t PlaneExtent(const Group& group, const Field& field) {
  int64_t extent = SizeOf(field.dtype) + (group.pages - 1) * field.page_stride +
                   (group.page_size - 1) * field.slot_stride;
  for (const Axis& axis : field.axes) extent += (axis.size - 1) * axis.stride;
  return extent;
}

void AddField(const Group& group, const Field& field, std::vector<BufferShape>& shapes) {
  const int64_t extent = PlaneExtent(group, field);
  int previous_buffer = -1;
  for (const Plane& plane : field.planes) {
    if (plane.buffer >= std::ssize(shapes)) shapes.resize(plane.buffer + 1);
    BufferShape& shape = shapes[plane.buffer];
    shape.length = std::max(shape.length, plane.offset + extent);
    shape.page_stride = std::max(shape.page_stride, field.page_stride);
    shape.item_size = std::max({shape.item_size, shape.page_stride, shape.length / group.pages});
    if (plane.buffer != previous_buffer && !field.axes.empty()) {
      shape.shard_dim += field.axes.front().size;
    }
    previous_buffer = plane.buffer;
  }
}

}  // namespace

int64_t RowBytes(const Field& field) {
  int64_t bytes = SizeOf(field.dtype);
  for (const Axis& axis : field.axes) bytes *= axis.size;
  return bytes;
}

double RoughRowBytes(const Field& field) {
  double bytes = SizeOf(field.dtype);
  for (const Axis& axis : field.axes) bytes *= axis.size;
  return bytes;
}

int64_t SlotBytes(const Group& group) {
  int64_t bytes = 0;
  for (const Field& field : group.fields) bytes += RowBytes(field) * std::ssize(field.planes);
  return bytes;
}

std::vector<BufferShape> BufferShapes(const Layout& layout, bool state) {
  std::vector<BufferShape> shapes;
  for (const Group& group : layout.groups) {
    if (group.state != state) continue;
    for (const Field& field : group.fields) AddField(group, field, shapes);
  }
  return shapes;
}

}  // namespace engine

int64_t Layout::BytesPerToken() const {
  int64_t bytes = 0;
  for (const Group& group : groups) {
    if (group.state || group.window != 0) continue;
    bytes += engine::SlotBytes(group) / group.tokens_per_slot / group.shard.ranks;
  }
  return bytes;
}

int64_t Layout::StateBytes() const {
  int64_t bytes = 0;
  for (const Group& group : groups) bytes += group.state ? engine::SlotBytes(group) : 0;
  return bytes;
}

int64_t Layout::RequestBytes(int64_t tokens) const {
  tokens = std::max<int64_t>(tokens, 0);
  absl::int128 bytes = 0;
  for (const Group& group : groups) {
    const engine::Range rows = engine::RowShard(group).Local(engine::LiveRows(group, tokens, 0));
    bytes += absl::int128(engine::SlotBytes(group)) * rows.size();
  }
  return static_cast<int64_t>(std::min<absl::int128>(bytes, INT64_MAX));
}

int64_t Layout::PoolBytes() const {
  int64_t bytes = 0;
  for (const bool state : {false, true}) {
    for (const engine::BufferShape& shape : engine::BufferShapes(*this, state))
      bytes += shape.length;
  }
  return bytes;
}

}  // namespace kvhaul
