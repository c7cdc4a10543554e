// The ways to run a copy, and memory for each, so that one test body serves the CPU and the GPU.

#ifndef KVHAUL_TESTS_KERNELS_COPIER_H_
#define KVHAUL_TESTS_KERNELS_COPIER_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "kernels/box.h"
#include "kernels/copy_cpu.h"
#include "kvhaul/pool.h"

namespace kvhaul::testing {

using Bytes = std::vector<uint8_t>;

bool HasGpu();

struct Copier {
  std::string name;
  Memory source = Memory::kHost;
  Memory destination = Memory::kHost;
  kernels::Stores stores = kernels::Stores::kCached;
  int block_quota = 0;

  bool on_gpu() const { return source != Memory::kHost; }
  // On a GPU this only queues the copy. Arena's methods wait for it.
  void Copy(std::span<const kernels::Box> boxes) const;
};

std::ostream& operator<<(std::ostream& out, const Copier& copier);

// Those whose names start with "Cuda" need a GPU.
std::vector<Copier> AllCopiers();

class CopierTest : public ::testing::TestWithParam<Copier> {
 protected:
  void SetUp() override {
    if (GetParam().on_gpu() && !HasGpu()) GTEST_SKIP() << "needs a GPU";
  }
};

// A page-aligned allocation. On the host, only the pages that are touched take memory.
class Arena {
 public:
  Arena(Memory memory, int64_t size);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  uintptr_t address() const { return reinterpret_cast<uintptr_t>(data_); }
  int64_t size() const { return size_; }

  void Write(int64_t offset, const Bytes& bytes);
  Bytes Read(int64_t offset, int64_t count) const;

 private:
  void Move(void* to, const void* from, int64_t count) const;

  Memory memory_;
  int64_t size_;
  void* data_ = nullptr;
};

// Payload bytes have their top bit set and guard bytes do not, so neither can pass for the other.
inline constexpr uint8_t kPayloadBit = 0x80;
Bytes GuardBytes(int64_t count, uint64_t seed);

inline uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
  return x ^ x >> 32;
}

// Names the first difference, where EXPECT_EQ would print both buffers.
::testing::AssertionResult SameBytes(const Bytes& actual, const Bytes& expected);

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_KERNELS_COPIER_H_
