// A pool as a serving engine uses it, beside an image of what each of its bytes should be.

#ifndef KVHAUL_TESTS_SUPPORT_CACHE_H_
#define KVHAUL_TESTS_SUPPORT_CACHE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kvhaul/kvhaul.h"
#include "tests/support/memory.h"

namespace kvhaul::test {

// Its id decides its contents and its pages.
struct Request {
  int id = 0;
  int64_t tokens = 0;
  int64_t prefix = 0;
  uint64_t attempt = 0;
  std::optional<int> key_of;  // Another request, whose key this one uses again.

  std::string key() const { return "request-" + std::to_string(key_of.value_or(id)); }
  std::string attachment() const { return "first token of request " + std::to_string(id); }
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
  bool on_device() const { return *pool_.memory() == Memory::kDevice; }
  std::span<const Extent> extents() const { return extents_; }

  // The first call for a request gives it scattered pages and a state slot.
  Selection Select(const Request& request);
  // Gives them back, to be used after all others that are free.
  void Free(const Request& request);

  // Puts a request into the image.
  void Expect(const Request& request);
  // Copies the image to the pool.
  void Store();
  // Overwrites both.
  void Fill(char byte);
  // Gives a request's rows the contents of request `id`, in both. It touches only the request's
  // pages, provided that each is one item of a buffer, as in the default format.
  void Write(const Request& request, int id);

  testing::AssertionResult IsAsExpected() const;
  char* FirstRow(const Request& request);
  // These two may look while bytes land: whether the request's first row differs from the image,
  // and whether nothing does.
  bool HasBegunToArrive(const Request& request);
  bool HasAllArrived() const;

 private:
  Pool MakePool(Agent& agent, const Layout& layout, Backing backing, const PoolOptions& options);
  char* InImage(void* in_pool);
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
