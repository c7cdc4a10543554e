// The cache formats of serving engines, as orders of named axes.

#ifndef KVHAUL_ENGINE_LAYOUT_FORMATS_H_
#define KVHAUL_ENGINE_LAYOUT_FORMATS_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

// K is the part (key, then value), L the layer, B the page, P the slot in it, H the head and D the
// channel. Axes are listed outermost first.
struct Format {
  std::string_view name;
  std::string_view across_buffers;
  std::string_view within_buffer;
  bool conv_steps_first = false;  // The convolution state is [steps, channels].
};

absl::StatusOr<Format> FindFormat(std::string_view name);

// The format of a sparse index beside attention in `format`. An index page is always its keys, then
// their scales.
Format IndexFormat(const Format& format);

// Adds the fields of `tensor`, whose last axis is D and whose first of two is H, to the group, with
// the strides and planes that the format gives them. Their buffers are numbered from `next_buffer`,
// which advances.
absl::Status Arrange(const Format& format, std::vector<Field> tensor, std::span<const int> layers,
                     Group& group, int& next_buffer);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_FORMATS_H_
