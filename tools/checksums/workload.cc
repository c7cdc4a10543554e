#include "tools/checksums/workload.h"

#include <algorithm>
#include <numeric>

namespace kvhaul::checksums {
namespace {

constexpr int kElementsInWord = 4;
constexpr int kRequestsInPool = 4;

}  // namespace

Layout Workload::layout() const {
  Model model{.name = "rows", .layers = 32};
  const int size = setting_.row_words * kElementsInWord;
  model.attention = {
      {.layers = std::vector<int>(model.layers), .heads = 1, .key_size = size, .value_size = size}};
  std::iota(model.attention[0].layers.begin(), model.attention[0].layers.end(), 0);
  return *Layout::ForModel(
      model, {.page_size = setting_.page_size, .pages = kRequestsInPool * setting_.pages});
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
