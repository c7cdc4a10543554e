// The replay's "0 wrong bytes" is worth only as much as its check.

#include "examples/cluster/contents.h"

#include "gtest/gtest.h"

namespace replay {
namespace {

using kvhaul::Layout, kvhaul::Pool;

TEST(ContentsTest, CountsEachWrongByte) {
  const auto layout = Layout::ForModel(*kvhaul::Model::Load("demo-hybrid"),
                                       {.tp = 2, .rank = 1, .pages = 3, .state_slots = 2});
  const auto pool = Pool::Allocate(*layout, kvhaul::Memory::kHost);
  const kvhaul::Selection pages = {.tokens = 32, .pages = {1, 2}, .state_slot = 1};
  Fill(*pool, pages, "one");
  EXPECT_EQ(CountWrongBytes(*pool, pages, "one"), 0);
  EXPECT_GT(CountWrongBytes(*pool, pages, "other"), layout->RequestBytes(32) * 0.9);

  for (const kvhaul::Buffers* buffers : {&pool->kv_buffers(), &pool->state_buffers()}) {
    static_cast<uint8_t*>(buffers->data_ptrs.back())[buffers->lengths.back() - 1] ^= 1;
  }
  EXPECT_EQ(CountWrongBytes(*pool, pages, "one"), 2);
}

}  // namespace
}  // namespace replay
