// A pool as a serving engine uses it, beside an image of what each of its bytes should be.

#ifndef KVHAUL_TESTS_SUPPORT_CACHE_H_
#define KVHAUL_TESTS_SUPPORT_CACHE_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kvhaul/kvhaul.h"
#include "tests/support/memory.h"

namespace kvhaul::test {

// Its id decides its contents.
struct Request {
  int id = 0;
  int64_t tokens = 0;
  int64_t prefix = 0;

  std::string key() const { return "request-" + std::to_string(id); }
  std::string attachment() const { return "first token of " + key(); }
};

enum class Backing : uint8_t {
  // From Agent::Allocate.
  kHost,
  kPinned,
  kDevice,
  // The caller's. Buffers lie at odd addresses, with guard bytes between them.
  kOwnHost,
  kOwnDevice,
  kOwnVmm,
  kOwnUnexportableVmm,
};

class Cache {
 public:
  // A stretch of the pool's memory, and what it should hold.
  struct Extent {
    char* data = nullptr;
    std::vector<char> image;
  };

  Cache(Agent& agent, const Layout& layout, Backing backing = Backing::kHost,
        const PoolOptions& options = {});

  const Pool& pool() const { return pool_; }
  bool on_device() const { return pool_.memory() == Memory::kDevice; }
  std::span<const Extent> extents() const { return extents_; }

  // The first call for a request gives it scattered pages and a state slot, for good.
  Selection Select(const Request& request);

  // Puts a request into the image.
  void Expect(const Request& request);
  // Copies the image to the pool.
  void Store();
  // Overwrites both.
  void Fill(char byte);

  testing::AssertionResult IsAsExpected() const;
  // Whether the request's first row differs from the image.
  bool HasBegunToArrive(const Request& request);

 private:
  Pool MakePool(Agent& agent, const Layout& layout, Backing backing, const PoolOptions& options);
  Buffers InImage(Buffers buffers);

  Block own_memory_;
  std::vector<Extent> extents_;
  Pool pool_;
  std::vector<int32_t> free_pages_;
  std::vector<int32_t> free_slots_;
  std::map<int, Selection> selections_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_CACHE_H_
