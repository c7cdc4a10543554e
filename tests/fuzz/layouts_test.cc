// Whatever its numbers, a layout is refused with a cause, or a copy stays within its buffers.

#include <algorithm>
#include <numeric>

#include "gmock/gmock.h"
#include "kvhaul/kvhaul.h"
#include "tests/engine/layout/models.h"
#include "tests/fuzz/fuzzer.h"

namespace kvhaul::test {
namespace {

constexpr int64_t kLargestPool = 1 << 20;  // Of those that are allocated.

void Bend(Dice& dice, auto&... numbers) {
  size_t chosen = dice.Below(sizeof...(numbers));
  ((numbers = chosen-- == 0 ? Awkward(dice, numbers) : numbers), ...);
}

Result<Layout> SomeLayout(Dice& dice, const Model& model) {
  static constexpr const char* kFormats[] = {"layer-first", "page-first", "page-head", "vllm-hnd"};
  LayoutOptions options = {.page_size = 4, .pages = 4, .format = dice.Among(kFormats)};
  while (dice.Below(8) == 0) {
    Bend(dice, options.tp, options.pp, options.cp, options.cp_interleave, options.rank,
         options.page_size, options.pages, options.state_slots);
  }
  return Layout::ForModel(model, options);
}

void Mutate(Dice& dice, Layout& layout) {
  Group& group = dice.Among(layout.groups);
  Field& field = dice.Among(group.fields);
  Axis& axis = dice.Among(field.axes);
  const size_t part = dice.Below(4);
  if (part == 0) {
    Bend(dice, layout.layers, group.pages, group.page_size, group.tokens_per_slot, group.window,
         group.shard.ranks, group.shard.rank, group.shard.interleave);
  } else if (part == 1 && !field.planes.empty()) {
    Plane& plane = dice.Among(field.planes);
    Bend(dice, plane.layer, plane.buffer, plane.offset);
  } else {
    Bend(dice, field.page_stride, field.slot_stride, axis.total, axis.begin, axis.size,
         axis.stride);
  }
}

// Each buffer is an allocation of its own, so that AddressSanitizer sees a step outside it.
struct ExactPool {
  static Buffers Own(Buffers buffers, std::vector<std::vector<char>>& memory) {
    for (size_t i = 0; i < buffers.lengths.size(); ++i) {
      buffers.data_ptrs[i] = memory.emplace_back(buffers.lengths[i]).data();
    }
    return buffers;
  }

  ExactPool(Agent& agent, const Pool& like)
      : pool(agent.Register(like.layout(), Own(like.kv_buffers(), memory),
                            Own(like.state_buffers(), memory))) {}

  std::vector<std::vector<char>> memory;
  Result<Pool> pool;
};

void CopyBothWays(Agent& agent, const Layout& layout, const Layout& other) {
  if (std::max(layout.PoolBytes(), other.PoolBytes()) > kLargestPool) return;
  const ExactPool one(agent, *agent.Allocate(layout, Memory::kHost));
  const ExactPool two(agent, *agent.Allocate(other, Memory::kHost));
  const Selection request = {.tokens = 15, .prefix = 2, .pages = {3, 0, 2, 1}, .state_slot = 0};
  for (const Status& status : {Copy(*one.pool, request, *two.pool, request),
                               Copy(*two.pool, request, *one.pool, request)}) {
    EXPECT_THAT(status.remedy(), ::testing::AnyOf(Remedy::kNone, Remedy::kReconfigure))
        << status.message();
  }
}

TEST(Fuzz, Layouts) {
  const Model models[] = {testing::Gqa(), testing::Mla(), testing::Hybrid()};
  Agent agent = *Agent::Create({.path = Path::kStaged});
  Fuzz([&](Dice& dice) {
    const Model& model = dice.Among(models);
    Result<Layout> layout = SomeLayout(dice, model);
    const Result<Layout> other = SomeLayout(dice, model);
    if (!layout.ok() || !other.ok()) return false;
    EXPECT_TRUE(layout->Validate().ok());
    do Mutate(dice, *layout);
    while (dice.Below(3) == 0);

    const Status valid = layout->Validate();
    const auto routes = Plan({&*layout, 1}, {&*other, 1}, 15);
    if (!valid.ok()) {
      EXPECT_EQ(valid.code(), Code::kInvalidArgument);
      EXPECT_EQ(routes.status().code(), Code::kInvalidArgument);
      EXPECT_EQ(agent.Allocate(*layout, Memory::kHost).status().message(), valid.message());
      return false;
    }
    if (routes.ok()) {
      const auto add = [](int64_t bytes, const RoutePlan& route) { return bytes + route.bytes; };
      EXPECT_EQ(std::accumulate(routes->begin(), routes->end(), int64_t{0}, add),
                other->RequestBytes(15));
    }
    EXPECT_THAT(layout->ToJson(), ::testing::StartsWith("{"));
    CopyBothWays(agent, *layout, *other);
    return true;
  });
}

}  // namespace
}  // namespace kvhaul::test
