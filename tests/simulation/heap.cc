#include "tests/simulation/heap.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

int64_t heap_bytes = 0;
int64_t peak_bytes = 0;

}  // namespace

void* operator new(size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  heap_bytes += malloc_usable_size(block);
  peak_bytes = std::max(peak_bytes, heap_bytes);
  return block;
}

// A sanitizer's own version would not call the one above.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return operator new(bytes); }

void operator delete(void* block) noexcept {
  heap_bytes -= malloc_usable_size(block);
  std::free(block);
}

void operator delete(void* block, size_t) noexcept { operator delete(block); }

namespace kvhaul::simulation {

HeapGrowth MeasureHeap(absl::FunctionRef<void()> work) {
  const int64_t before = peak_bytes = heap_bytes;
  work();
  return {peak_bytes - before, heap_bytes - before};
}

}  // namespace kvhaul::simulation
