// A pool of random bytes, beside an image of it that a naive copy keeps up to date.

#ifndef KVHAUL_TESTS_ENGINE_CACHE_SHADOW_H_
#define KVHAUL_TESTS_ENGINE_CACHE_SHADOW_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kvhaul/kvhaul.h"
#include "tests/support/memory.h"

namespace kvhaul::test {

// Zeroed. Device and pinned memory need a GPU.
Block BlockIn(Memory memory, size_t bytes);

// Numbers in host or GPU memory.
template <typename T>
class Table {
 public:
  Table(const std::vector<T>& values, bool on_gpu)
      : block_(BlockIn(on_gpu ? Memory::kDevice : Memory::kHost, values.size() * sizeof(T) + 1)),
        size_(values.size()),
        on_gpu_(on_gpu) {
    Set(values);
  }

  void Set(const std::vector<T>& values) {
    if (size_ != 0) CopyBytes(data(), values.data(), size_ * sizeof(T), on_gpu_);
  }
  T* data() const { return reinterpret_cast<T*>(block_.get()); }
  std::span<const T> span() const { return {data(), size_}; }
  T front() const {
    T value;
    CopyBytes(&value, data(), sizeof(T), on_gpu_);
    return value;
  }

 private:
  Block block_;
  size_t size_;
  bool on_gpu_;
};

// What a pool should hold, and where the formula of layout.h puts each element.
struct Image {
  // Slot from_slots[i] of `from` goes to to_slots[i], in one group and the layers [first, end).
  void Take(Image from, const std::string& group, std::span<const int64_t> from_slots,
            std::span<const int64_t> to_slots, int first = 0, int end = INT32_MAX);
  // The same for the live tokens of a request, in every group.
  void Take(const Image& from, const Selection& from_pages, const Selection& to_pages);
  Image Zeroed() const;

  Layout layout;
  std::vector<std::vector<char>> kv;
  std::vector<std::vector<char>> state;
};

// Waits for the GPU, if the pool needs one, and reads all of the pool.
Image ImageOf(const Pool& pool);

class Shadow {
 public:
  Shadow(const Layout& layout, Memory memory, uint64_t seed)
      : Shadow(*Pool::Allocate(layout, memory), seed) {}
  Shadow(Pool own, uint64_t seed);

  testing::AssertionResult IsAsExpected() const;

  Pool pool;
  Image image;
};

// The slot of each live row of a request, in one group.
std::vector<int64_t> SlotsOf(const Group& group, const Selection& selection, int64_t prefix);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_ENGINE_CACHE_SHADOW_H_
