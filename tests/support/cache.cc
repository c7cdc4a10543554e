#include "tests/support/cache.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/support/contents.h"

namespace kvhaul::test {
namespace {

constexpr char kBlank = 0x5A;
constexpr size_t kGuardBytes = 4098;

Block OwnBlock(Backing backing, size_t bytes) {
  if (backing == Backing::kOwnHost) return SparseBlock(bytes);
  if (backing == Backing::kOwnDevice) return DeviceBlock(bytes);
  return VmmBlock(bytes, backing == Backing::kOwnVmm);
}

std::vector<int32_t> ShuffledIds(int64_t count, std::mt19937& random) {
  std::vector<int32_t> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, random);
  return ids;
}

int32_t Take(std::vector<int32_t>& free) {
  if (free.empty()) Die({Code::kResourceExhausted, "the test's pool is too small"});
  const int32_t id = free.back();
  free.pop_back();
  return id;
}

}  // namespace

Cache::Cache(Agent& agent, const Layout& layout, Backing backing, const PoolOptions& options)
    : pool_(MakePool(agent, layout, backing, options)) {
  // Seeded by its size, which tests vary so that the two sides' tables differ.
  std::mt19937 random(layout.PoolBytes());
  for (const Group& group : layout.groups) {
    (group.state ? free_slots_ : free_pages_) = ShuffledIds(group.pages, random);
  }
  Fill(kBlank);
}

Pool Cache::MakePool(Agent& agent, const Layout& layout, Backing backing,
                     const PoolOptions& options) {
  if (backing <= Backing::kDevice) {
    constexpr std::array kMemories = {Memory::kHost, Memory::kPinned, Memory::kDevice};
    Pool pool = *agent.Allocate(layout, kMemories.at(static_cast<size_t>(backing)), options);
    for (const Buffers* buffers : {&pool.kv_buffers(), &pool.state_buffers()}) {
      for (size_t i = 0; i < buffers->lengths.size(); ++i) {
        extents_.push_back(
            {static_cast<char*>(buffers->data_ptrs[i]), std::vector<char>(buffers->lengths[i])});
      }
    }
    return pool;
  }
  Buffers kv = ShapeOfBuffers(layout, false);
  Buffers state = ShapeOfBuffers(layout, true);
  const size_t bytes =
      layout.PoolBytes() + (kv.lengths.size() + state.lengths.size() + 1) * (kGuardBytes + 1);
  own_memory_ = OwnBlock(backing, bytes);
  extents_.push_back({own_memory_.get(), std::vector<char>(bytes)});
  size_t offset = 0;
  for (Buffers* buffers : {&kv, &state}) {
    for (size_t i = 0; i < buffers->lengths.size(); ++i) {
      offset = (offset + kGuardBytes) | 1;
      buffers->data_ptrs[i] = own_memory_.get() + offset;
      offset += buffers->lengths[i];
    }
  }
  return *agent.Register(layout, kv, state, options);
}

Selection Cache::Select(const Request& request) {
  const auto [entry, fresh] = selections_.try_emplace(request.id);
  Selection& selection = entry->second;
  selection.tokens = request.tokens;
  selection.prefix = request.prefix;
  for (const Group& group : pool_.layout().groups) {
    if (group.state && fresh) selection.state_slot = Take(free_slots_);
    while (!group.state && std::ssize(selection.pages) * group.page_size < request.tokens) {
      selection.pages.push_back(Take(free_pages_));
    }
  }
  return selection;
}

void Cache::Free(const Request& request) {
  const Selection selection = std::move(selections_.extract(request.id).mapped());
  free_pages_.insert(free_pages_.begin(), selection.pages.begin(), selection.pages.end());
  if (selection.state_slot) free_slots_.insert(free_slots_.begin(), *selection.state_slot);
}

char* Cache::InImage(void* in_pool) {
  char* const data = static_cast<char*>(in_pool);
  Extent& extent = *std::ranges::find_if(extents_, [&](const Extent& candidate) {
    return data >= candidate.data && data < candidate.data + candidate.image.size();
  });
  return extent.image.data() + (data - extent.data);
}

Buffers Cache::InImage(Buffers buffers) {
  for (void*& pointer : buffers.data_ptrs) pointer = InImage(pointer);
  return buffers;
}

void Cache::Expect(const Request& request) {
  Paint(pool_.layout(), InImage(pool_.kv_buffers()), InImage(pool_.state_buffers()),
        Select(request), request.id);
}

void Cache::Store() {
  for (const auto& [data, image] : extents_) {
    UpdateBytes(data, image.data(), image.size(), on_device());
  }
}

void Cache::Fill(char byte) {
  for (auto& [data, image] : extents_) {
    std::memset(image.data(), byte, image.size());
    CopyBytes(data, image.data(), image.size(), on_device());
  }
}

void Cache::Write(const Request& request, int id) {
  const Selection selection = Select(request);
  Paint(pool_.layout(), InImage(pool_.kv_buffers()), InImage(pool_.state_buffers()), selection, id);
  const auto store = [&](const Buffers& buffers, int32_t item) {
    for (size_t i = 0; i < buffers.data_ptrs.size(); ++i) {
      char* const data = static_cast<char*>(buffers.data_ptrs[i]) + item * buffers.item_sizes[i];
      CopyBytes(data, InImage(data), buffers.item_sizes[i], on_device());
    }
  };
  for (const int32_t page : selection.pages) store(pool_.kv_buffers(), page);
  if (selection.state_slot) store(pool_.state_buffers(), *selection.state_slot);
}

testing::AssertionResult Cache::IsAsExpected() const {
  for (size_t i = 0; i < extents_.size(); ++i) {
    const auto& [data, image] = extents_[i];
    std::vector<char> actual(image.size());
    CopyBytes(actual.data(), data, actual.size(), on_device());
    if (actual == image) continue;
    const auto [is, should_be] = std::ranges::mismatch(actual, image);
    return testing::AssertionFailure()
           << std::inner_product(actual.begin(), actual.end(), image.begin(), int64_t{0},
                                 std::plus(), std::not_equal_to())
           << " of the " << image.size() << " bytes of extent " << i << " are wrong. Byte "
           << is - actual.begin() << " is " << (*is & 0xFF) << ", not " << (*should_be & 0xFF);
  }
  return testing::AssertionSuccess();
}

char* Cache::FirstRow(const Request& request) {
  const Field& field = pool_.layout().groups.front().fields.front();
  const Plane& plane = field.planes.front();
  return static_cast<char*>(pool_.kv_buffers().data_ptrs[plane.buffer]) + plane.offset +
         Select(request).pages.front() * field.page_stride;
}

bool Cache::HasBegunToArrive(const Request& request) {
  char* const row = FirstRow(request);
  std::array<char, 8> actual = {};
  CopyBytes(actual.data(), row, actual.size(), on_device());
  return !std::equal(actual.begin(), actual.end(), InImage(row));
}

bool Cache::HasAllArrived() const { return IsAsExpected(); }

}  // namespace kvhaul::test
