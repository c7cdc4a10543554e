#include "tools/checksums/workload.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace kvhaul::checksums {
namespace {

constexpr int kRequestsInPool = 4;

void Reorder(Field& field, int page_size, std::string_view order) {
  int64_t bytes = SizeOf(field.dtype);
  for (const char letter : order | std::views::reverse) {
    if (letter == 'L') {
      for (Plane& plane : field.planes) plane.offset = plane.layer * bytes;
      bytes *= std::ssize(field.planes);
      continue;
    }
    Axis& axis = letter == 'H' ? field.axes.front() : field.axes.back();
    (letter == 'P' ? field.slot_stride : axis.stride) = bytes;
    bytes *= letter == 'P' ? page_size : axis.size;
  }
}

}  // namespace

Layout Workload::layout(const End& end) const {
  Model model{.name = "rows", .layers = 32};
  const int size = setting_.row_words * sizeof(uint64_t) / SizeOf(setting_.dtype);
  model.attention = {{.layers = std::vector<int>(model.layers),
                      .heads = setting_.heads,
                      .key_size = size,
                      .value_size = size}};
  std::iota(model.attention[0].layers.begin(), model.attention[0].layers.end(), 0);
  const bool layers_in_pages = end.order.find('L') != std::string::npos;
  Layout layout =
      *Layout::ForModel(model, {.page_size = setting_.page_size,
                                .pages = kRequestsInPool * setting_.pages,
                                .format = layers_in_pages ? "page-first" : "layer-first",
                                .kv_dtype = setting_.dtype});
  for (Field& field : layout.groups[0].fields) Reorder(field, setting_.page_size, end.order);
  return layout;
}

Request Workload::Next() { return {std::to_string(given_++), Shuffled(), Shuffled()}; }

Selection Workload::Shuffled() {
  std::vector<int32_t> pages(size_t{kRequestsInPool} * setting_.pages);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, random_);
  pages.resize(setting_.pages);
  return {.tokens = int64_t{setting_.pages} * setting_.page_size, .pages = std::move(pages)};
}

}  // namespace kvhaul::checksums
