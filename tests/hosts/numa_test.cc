// Runs in the guest, whose CPUs are all on node 0.

#include "tests/support/numa.h"

#include "transport/memory/allocation.h"

namespace kvhaul::test {
namespace {

constexpr int kFarNode = 1;

testing::AssertionResult IsFarWhenAskedFor(int node) {
  // Huge pages, and small ones after them.
  const auto allocation = *transport::Allocation::Shareable((size_t{9} << 20) + 100, node);
  return IsPlacedOnNode(allocation->region().data(), allocation->region().length, kFarNode);
}

TEST(Numa, AHostPoolLiesOnTheNodeThatIsAskedFor) {
  EXPECT_TRUE(IsFarWhenAskedFor(kFarNode));
  EXPECT_FALSE(IsFarWhenAskedFor(0));
  EXPECT_FALSE(IsFarWhenAskedFor(-1));
}

}  // namespace
}  // namespace kvhaul::test
