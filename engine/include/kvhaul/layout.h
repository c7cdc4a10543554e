#ifndef KVHAUL_LAYOUT_H_
#define KVHAUL_LAYOUT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kvhaul/model.h"
#include "kvhaul/status.h"

// A layout says where each element of one rank's cache lies. Element (i, j) of a field, in slot s
// of a plane, is at
//
//   data_ptrs[plane.buffer] + plane.offset
//       + s / page_size * page_stride + s % page_size * slot_stride
//       + (i - axes[0].begin) * axes[0].stride + (j - axes[1].begin) * axes[1].stride
//
// Strides and offsets are in bytes. Peers match groups, fields and axes by name.

namespace kvhaul {

// This rank holds [begin, begin + size) of an axis whose unsharded length is `total`.
struct Axis {
  std::string name;
  int64_t total = 0;
  int64_t begin = 0;
  int64_t size = total;
  int64_t stride = 0;

  bool operator==(const Axis&) const = default;
};

// Where one layer of a field starts.
struct Plane {
  int layer = 0;   // The global layer id.
  int buffer = 0;  // An index into the pool's state buffers for a state group, else its KV buffers.
  int64_t offset = 0;
  float scale = 1;  // What FP8 values were divided by. Peers must agree on it.

  bool operator==(const Plane&) const = default;
};

// One named array in each layer, such as "key" or "ssm".
struct Field {
  std::string name;
  DType dtype = DType::kBf16;
  int64_t page_stride = 0;
  int64_t slot_stride = 0;
  std::vector<Axis> axes;     // At most three. The first is the one that ranks split.
  std::vector<Plane> planes;  // By rising layer. Empty on a stage without such layers.

  bool operator==(const Field&) const = default;
};

// Context parallelism: token t lies on rank t / interleave % ranks, whose table lists only its own.
struct TokenShard {
  int ranks = 1;
  int rank = 0;
  int interleave = 1;

  bool operator==(const TokenShard&) const = default;
};

// Fields that share one page table.
struct Group {
  std::string name;
  bool state = false;  // One slot for each request, rather than for each token.
  std::string format;  // For reports only.
  int64_t pages = 0;
  int page_size = 1;  // Slots in a page.
  int tokens_per_slot = 1;
  int64_t window = 0;  // If not 0, only this many of the last tokens are live.
  TokenShard shard;
  std::vector<Field> fields;

  bool operator==(const Group&) const = default;
};

// What may differ between the attention groups of one layout.
struct GroupOptions {
  std::optional<int> page_size;
  std::optional<int64_t> pages;
  std::optional<std::string> format;
  std::optional<DType> kv_dtype;
};

struct LayoutOptions {
  int tp = 1;
  int pp = 1;
  // Each `cp` neighbours among the `tp` ranks hold the same heads and split the tokens.
  int cp = 1;
  int cp_interleave = 1;
  int rank = 0;  // stage * tp + TP rank.
  // The layers of each stage. By default they are even, and the first stages take the remainder.
  std::vector<int> stage_layers;

  int page_size = 16;
  int64_t pages = 1;  // All that the buffers hold, a padding page included.
  int64_t state_slots = 1;
  std::string format = "layer-first";  // docs/layouts.md lists them.
  std::optional<DType> kv_dtype;       // The model's by default.
  std::vector<float> key_scales;       // FP8: one for each layer of the model, or none.
  std::vector<float> value_scales;
  bool transpose_ssm = false;                  // The SSM state is [heads, columns, rows].
  std::map<std::string, GroupOptions> groups;  // Exceptions, by the name of the group.
};

// The cache of one rank: a plain value, made by ForModel or by hand.
struct Layout {
  static Result<Layout> ForModel(const Model& model, const LayoutOptions& options = {});

  // Whether kvhaul can work with it. The methods below need a valid layout.
  Status Validate() const;

  int64_t BytesPerToken() const;  // What one more token adds to a long request on this rank.
  int64_t StateBytes() const;     // The recurrent state of one request.
  int64_t RequestBytes(int64_t tokens) const;  // All that is live in a request.
  int64_t PoolBytes() const;                   // What its buffers must hold.

  // A report of groups, layers, formats, shapes, pages and sizes.
  std::string ToString() const;
  std::string ToJson() const;

  std::string model;
  int layers = 0;          // Of the whole model.
  bool last_stage = true;  // Attachments come from the ranks of the last pipeline stage.
  std::vector<Group> groups;

  bool operator==(const Layout&) const = default;
};

// What one rank would send to another.
struct RoutePlan {
  int from = 0;
  int to = 0;
  int64_t bytes = 0;
  int64_t runs = 0;  // Pieces that are contiguous on both sides, if no two pages are neighbours.
};

// The routes of one request between two instances, given each rank's layout. Moves nothing.
Result<std::vector<RoutePlan>> Plan(std::span<const Layout> sources,
                                    std::span<const Layout> destinations, int64_t tokens);

}  // namespace kvhaul

#endif  // KVHAUL_LAYOUT_H_
