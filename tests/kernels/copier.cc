#include "tests/kernels/copier.h"

#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "kernels/copy_cuda.h"

namespace kvhaul::testing {
namespace {

// After a failed allocation or kernel, no later test could mean anything.
void Require(bool condition, const char* message) {
  if (condition) return;
  std::cerr << message << '\n';
  std::abort();
}

void Require(cudaError_t error) { Require(error == cudaSuccess, cudaGetErrorString(error)); }

}  // namespace

bool HasGpu() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

void Copier::Copy(std::span<const kernels::Box> boxes) const {
  if (on_gpu()) {
    Require(kernels::CopyOnGpu(boxes, nullptr, block_quota));
  } else {
    kernels::CopyOnCpu(boxes, stores);
  }
}

std::ostream& operator<<(std::ostream& out, const Copier& copier) { return out << copier.name; }

std::vector<Copier> AllCopiers() {
  return {
      {.name = "CpuCached"},
      {.name = "CpuStreaming", .stores = kernels::Stores::kStreaming},
      {.name = "Cuda", .source = Memory::kDevice, .destination = Memory::kDevice},
      {.name = "CudaToPinnedUnderQuota",
       .source = Memory::kDevice,
       .destination = Memory::kPinned,
       .block_quota = 2},
      {.name = "CudaFromPinned", .source = Memory::kPinned, .destination = Memory::kDevice},
  };
}

Arena::Arena(Memory memory, int64_t size) : memory_(memory), size_(size) {
  if (memory == Memory::kDevice) {
    Require(cudaMalloc(&data_, size));
  } else if (memory == Memory::kPinned) {
    Require(cudaMallocHost(&data_, size));
  } else {
    data_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                 -1, 0);
    Require(data_ != MAP_FAILED, "cannot map an arena");
  }
}

Arena::~Arena() {
  if (memory_ == Memory::kHost) {
    munmap(data_, size_);
  } else {
    Require(memory_ == Memory::kDevice ? cudaFree(data_) : cudaFreeHost(data_));
  }
}

void Arena::Write(int64_t offset, const Bytes& bytes) {
  Require(offset + std::ssize(bytes) <= size_, "a write passes the end of its arena");
  Move(static_cast<char*>(data_) + offset, bytes.data(), std::ssize(bytes));
}

Bytes Arena::Read(int64_t offset, int64_t count) const {
  Require(offset + count <= size_, "a read passes the end of its arena");
  Bytes bytes(count);
  Move(bytes.data(), static_cast<const char*>(data_) + offset, count);
  return bytes;
}

void Arena::Move(void* to, const void* from, int64_t count) const {
  if (memory_ != Memory::kHost) Require(cudaDeviceSynchronize());
  if (memory_ == Memory::kDevice) {
    Require(cudaMemcpy(to, from, count, cudaMemcpyDefault));
  } else {
    std::memcpy(to, from, count);
  }
}

Bytes GuardBytes(int64_t count, uint64_t seed) {
  Bytes bytes((count + 7) / 8 * 8);
  for (int64_t at = 0; at < count; at += 8) {
    const uint64_t word = Mix((seed << 40) + at + 1) & 0x7f7f7f7f7f7f7f7f;
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(count);
  return bytes;
}

::testing::AssertionResult SameBytes(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "the sizes differ";
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  return ::testing::AssertionFailure()
         << ((*wanted & kPayloadBit) != 0 ? "payload" : "guard") << " byte " << got - actual.begin()
         << " of " << actual.size() << " is " << int{*got} << ", not " << int{*wanted};
}

}  // namespace kvhaul::testing
