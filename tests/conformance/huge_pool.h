// A pool that is one buffer of over 4 GiB. Unlike a Cache, it keeps no image of itself.

#ifndef KVHAUL_TESTS_CONFORMANCE_HUGE_POOL_H_
#define KVHAUL_TESTS_CONFORMANCE_HUGE_POOL_H_

#include <cstdint>
#include <string>

#include "gtest/gtest.h"
#include "kvhaul/kvhaul.h"
#include "tests/support/cache.h"

namespace kvhaul::test {

class HugePool {
 public:
  // Both have their one request on pages to either side of 2 and 4 GiB, in different orders.
  static HugePool WithRequest(Agent& agent, Backing backing);
  static HugePool Blank(Agent& agent, Backing backing);

  const Pool& pool() const { return pool_; }
  const Selection& selection() const { return selection_; }

  // Whether it holds the request, and all other pages are as they were.
  testing::AssertionResult HoldsRequest() const;

 private:
  HugePool(Agent& agent, Backing backing, char filler, Selection selection);

  bool on_device() const { return *pool_.memory() == Memory::kDevice; }
  char* Page(int32_t id) const;

  Pool pool_;
  std::string blank_page_;
  Selection selection_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_HUGE_POOL_H_
