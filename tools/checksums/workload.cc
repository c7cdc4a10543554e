#include "tools/checksums/workload.h"

#include <algorithm>
#include <numeric>

namespace kvhaul::checksums {
namespace {

constexpr int kPageSize = 16;
constexpr int kRequestsInPool = 4;

}  // namespace

Layout Workload::layout() const {
  Model model{.name = "llama-8b", .layers = 32};
  model.attention = {
      {.layers = std::vector<int>(model.layers), .heads = 8, .key_size = 128, .value_size = 128}};
  std::iota(model.attention[0].layers.begin(), model.attention[0].layers.end(), 0);
  return *Layout::ForModel(model, {.page_size = kPageSize, .pages = kRequestsInPool * pages_});
}

Request Workload::Next() { return {std::to_string(given_++), Shuffled(), Shuffled()}; }

Selection Workload::Shuffled() {
  std::vector<int32_t> pages(size_t{kRequestsInPool} * pages_);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, random_);
  pages.resize(pages_);
  return {.tokens = int64_t{pages_} * kPageSize, .pages = std::move(pages)};
}

}  // namespace kvhaul::checksums
