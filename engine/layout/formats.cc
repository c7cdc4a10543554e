#include "engine/layout/formats.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "engine/layout/sizes.h"
#include "engine/limits.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

constexpr std::array<Format, 10> kFormats = {{
    {"layer-first", "KL", "BPHD"},
    {"page-first", "K", "BPLHD"},
    {"page-first-direct", "K", "BLPHD"},
    {"page-head", "K", "BHPLD"},
    {"vllm-nhd", "L", "KBPHD", true},
    {"vllm-hnd", "L", "KBHPD", true},
    {"flashinfer-nhd", "L", "BKPHD", true},
    {"flashinfer-hnd", "L", "BKHPD", true},
    {"cross-layer", "", "BLKPHD"},
    {"trtllm", "", "BLKHPD"},
}};

// A part, while its axes are laid out from the innermost.
struct Part {
  Field field;
  int64_t extent = 0;  // The bytes that the axes so far span.
  int64_t offset = 0;
  int64_t layer_stride = 0;

  void Nest(int64_t& stride, int64_t size) {
    stride = extent;
    extent *= size;
  }
};

// The K axis is a concatenation, so keys and values may differ in size.
void Concatenate(std::vector<Part>& parts) {
  int64_t sum = 0;
  for (Part& part : parts) {
    part.offset = sum;
    sum += part.extent;
  }
  for (Part& part : parts) part.extent = sum;
}

void NestAxis(char axis, int64_t layers, const Group& group, Part& part) {
  std::vector<Axis>& axes = part.field.axes;
  if (axis == 'D') part.Nest(axes.back().stride, axes.back().size);
  if (axis == 'H' && axes.size() == 2) part.Nest(axes.front().stride, axes.front().size);
  if (axis == 'P') part.Nest(part.field.slot_stride, group.page_size);
  if (axis == 'B') part.Nest(part.field.page_stride, group.pages);
  if (axis == 'L') part.Nest(part.layer_stride, layers);
}

}  // namespace

absl::StatusOr<Format> FindFormat(std::string_view name) {
  const auto found = std::ranges::find(kFormats, name, &Format::name);
  if (found != kFormats.end()) return *found;
  return Invalid("unknown format ", Quoted(name), "; the formats are ",
                 absl::StrJoin(kFormats, ", ", [](std::string* out, const Format& format) {
                   absl::StrAppend(out, format.name);
                 }));
}

Format IndexFormat(const Format& format) {
  if (absl::StrContains(format.across_buffers, 'L')) return {format.name, "L", "BKPD"};
  return {format.name, "", "BLKPD"};
}

absl::Status Arrange(const Format& format, std::vector<Field> tensor, std::span<const int> layers,
                     Group& group, int& next_buffer) {
  const int layer_count = std::max<int>(layers.size(), 1);
  std::vector<Part> parts;
  for (Field& field : tensor) {
    if (RoughRowBytes(field) * group.page_size * group.pages * layer_count > kMaxPoolBytes) {
      return Invalid(group.pages, " pages of ", group.page_size, " slots of ", field.name,
                     " would overflow the limit of ", kMaxPoolBytes, " bytes");
    }
    const int64_t element = SizeOf(field.dtype);
    parts.push_back({.field = std::move(field), .extent = element});
  }
  for (const char axis : std::views::reverse(format.within_buffer)) {
    if (axis == 'K') Concatenate(parts);
    for (Part& part : parts) NestAxis(axis, layer_count, group, part);
  }

  const bool buffer_per_layer = absl::StrContains(format.across_buffers, 'L');
  const bool buffer_per_part = absl::StrContains(format.across_buffers, 'K');
  const int buffers_of_part = std::min<int>(layers.size(), buffer_per_layer ? layer_count : 1);
  for (Part& part : parts) {
    for (int i = 0; i < std::ssize(layers); ++i) {
      part.field.planes.push_back({.layer = layers[i],
                                   .buffer = next_buffer + (buffer_per_layer ? i : 0),
                                   .offset = part.offset + i * part.layer_stride});
    }
    group.fields.push_back(std::move(part.field));
    if (buffer_per_part || &part == &parts.back()) next_buffer += buffers_of_part;
  }
  return absl::OkStatus();
}

}  // namespace kvhaul::engine
