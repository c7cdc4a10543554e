#ifndef KVHAUL_TESTS_SUPPORT_HELD_STREAM_H_
#define KVHAUL_TESTS_SUPPORT_HELD_STREAM_H_

#include <future>
#include <vector>

#include "tests/support/cache.h"
#include "tests/support/memory.h"

namespace kvhaul::test {

// A CUDA stream with work as slow as a test likes. The work writes the cache's image, as it was at
// construction, to the pool. It runs when this object is destroyed.
class HeldStream {
 public:
  explicit HeldStream(const Cache& cache);
  HeldStream(const HeldStream&) = delete;
  HeldStream& operator=(const HeldStream&) = delete;
  ~HeldStream();

  Stream get() const { return stream_; }

 private:
  static void Hold(void* self);

  Stream stream_ = nullptr;
  std::promise<void> release_;
  std::future<void> released_ = release_.get_future();
  std::vector<Cache::Extent> host_writes_;
  std::vector<Block> device_images_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_HELD_STREAM_H_
