// How many bytes a layout's rows and buffers take.

#ifndef KVHAUL_ENGINE_LAYOUT_SIZES_H_
#define KVHAUL_ENGINE_LAYOUT_SIZES_H_

#include <cstdint>
#include <vector>

#include "kvhaul/layout.h"

namespace kvhaul::engine {

// One slot of one layer of a field.
int64_t RowBytes(const Field& field);
// The same without overflow, for fields that have not been validated.
double RoughRowBytes(const Field& field);
// One slot of all fields and layers of a group.
int64_t SlotBytes(const Group& group);

// What a layout asks of one buffer.
struct BufferShape {
  int64_t length = 0;       // Up to its last element.
  int64_t page_stride = 0;  // The largest among its fields.
  int64_t item_size = 0;    // The same, unless a page lies in parts, as in [2, pages, ...].
  int64_t shard_dim = 0;    // The length of its fields' first axes, for one layer.
};

// By buffer index: the state buffers, or the KV buffers.
std::vector<BufferShape> BufferShapes(const Layout& layout, bool state);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_SIZES_H_
