#include "tests/conformance/huge_pool.h"

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "tests/support/contents.h"

namespace kvhaul::test {
namespace {

constexpr int kPageSize = 512;
constexpr int64_t kPageBytes = int64_t{kPageSize} << 12;
constexpr int32_t kGiB = (1 << 30) / kPageBytes;  // In pages.
constexpr int32_t kPages = 4 * kGiB + 8;

Selection WholePages(std::vector<int32_t> pages) {
  return {.tokens = std::ssize(pages) * kPageSize, .pages = std::move(pages)};
}

std::string PageOfRequest(size_t index) {
  std::string page(kPageBytes, 0);
  std::ranges::generate(page, [random = std::mt19937(index)]() mutable { return random(); });
  return page;
}

}  // namespace

HugePool::HugePool(Agent& agent, Backing backing, char filler, Selection selection)
    : pool_(*agent.Allocate(
          *Layout::ForModel(OneBuffer(), {.page_size = kPageSize, .pages = kPages}),
          backing == Backing::kDevice ? Memory::kDevice : Memory::kHost, {.name = "huge"})),
      blank_page_(kPageBytes, filler),
      selection_(std::move(selection)) {
  for (int32_t id = 0; id < kPages; ++id)
    CopyBytes(Page(id), blank_page_.data(), kPageBytes, on_device());
}

HugePool HugePool::WithRequest(Agent& agent, Backing backing) {
  HugePool huge(agent, backing, 0x11,
                WholePages({4 * kGiB, 1, kPages - 1, 2 * kGiB, 4 * kGiB - 1, 2 * kGiB - 1}));
  for (size_t index = 0; const int32_t id : huge.selection_.pages)
    CopyBytes(huge.Page(id), PageOfRequest(index++).data(), kPageBytes, huge.on_device());
  return huge;
}

HugePool HugePool::Blank(Agent& agent, Backing backing) {
  return {agent, backing, 0x22,
          WholePages({2 * kGiB, kPages - 1, 3, 4 * kGiB - 1, 2 * kGiB - 1, 4 * kGiB})};
}

testing::AssertionResult HugePool::HoldsRequest() const {
  const std::vector<int32_t>& pages = selection_.pages;
  std::string actual(kPageBytes, 0);
  for (int32_t id = 0; id < kPages; ++id) {
    CopyBytes(actual.data(), Page(id), kPageBytes, on_device());
    const size_t index = std::ranges::find(pages, id) - pages.begin();
    if (index < pages.size() ? actual != PageOfRequest(index) : actual != blank_page_)
      return testing::AssertionFailure() << "page " << id << " is wrong";
  }
  return testing::AssertionSuccess();
}

char* HugePool::Page(int32_t id) const {
  return static_cast<char*>(pool_.kv_buffers().data_ptrs.front()) + id * kPageBytes;
}

}  // namespace kvhaul::test
