// The planner, the binding, the backlog and the kernels against an element-by-element reference,
// over random pairs of layouts. KVHAUL_CASES sets the number of pairs.

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "absl/strings/numbers.h"
#include "engine/route/backlog.h"
#include "engine/route/binding.h"
#include "engine/route/frontier.h"
#include "engine/route/planner.h"
#include "tests/engine/route/random_case.h"
#include "tests/kernels/copier.h"

namespace kvhaul::testing {
namespace {

using engine::Role;
using engine::RouteEnd;
using engine::Span;

constexpr int kCases = 3000;
constexpr int64_t kArenaBytes = 16 << 20;

struct BothEnds {
  RouteEnd source;
  RouteEnd destination;
  engine::Route route;
  const Rank* source_rank;
};

// Where a streamed send lies once it has come to `tokens`.
engine::Placement PlacedUpTo(const Rank& rank, int64_t tokens) {
  Selection computed = rank.selection;
  computed.tokens = tokens;
  return engine::PlaceFurther(rank.layout,
                              engine::PlaceNothing(rank.layout, rank.selection).value(), computed)
      .value();
}

RouteEnd EndOf(const engine::Route& route, const Rank& rank, const Arena& arena, Role role,
               int64_t receiver_prefix, std::optional<int64_t> reach = std::nullopt) {
  engine::Addresses addresses;
  for (const int64_t offset : rank.kv_buffers) addresses.kv.push_back(arena.address() + offset);
  for (const int64_t offset : rank.state_buffers) {
    addresses.state.push_back(arena.address() + offset);
  }
  const auto layout = std::make_shared<Layout>(rank.layout);
  return {
      engine::BoundRoute::Bind(route, layout, addresses, role).value(),
      std::make_shared<engine::Placement>(
          reach ? PlacedUpTo(rank, *reach) : engine::Place(*layout, rank.selection, role).value()),
      receiver_prefix};
}

// Takes one case after another through the same arenas.
class Mover {
 public:
  explicit Mover(const Copier& copier)
      : copier_(copier),
        source_(copier.source, kArenaBytes),
        staging_(copier.on_gpu() ? Memory::kDevice : Memory::kHost, kArenaBytes),
        destination_(copier.destination, kArenaBytes) {}

  void Check(const Case& pair, Dice& dice) {
    Bytes request = GuardBytes(pair.source.arena_bytes, 1);
    for (const Rank& rank : pair.source.ranks) {
      ASSERT_EQ(rank.layout.Validate().message(), "");
      WriteLiveElements(rank, request);
    }
    source_.Write(0, request);

    const Bytes blank = GuardBytes(pair.destination.arena_bytes, 2);
    Bytes expected = blank;
    routes_.clear();
    for (int rank = 0; rank < std::ssize(pair.destination.ranks); ++rank) {
      const int64_t live_bytes = WriteLiveElements(pair.destination.ranks[rank], expected);
      ASSERT_NO_FATAL_FAILURE(AddRoutes(pair, rank, dice.Between(0, 99), live_bytes));
    }

    destination_.Write(0, blank);
    for (const BothEnds& route : routes_) CopyPoolToPool(route);
    ASSERT_TRUE(SameBytes(destination_.Read(0, blank.size()), expected)) << "pool to pool";

    destination_.Write(0, blank);
    for (const BothEnds& route : routes_) ASSERT_NO_FATAL_FAILURE(CopyInChunks(route, dice));
    ASSERT_TRUE(SameBytes(destination_.Read(0, blank.size()), expected)) << "in chunks";

    destination_.Write(0, blank);
    for (const BothEnds& route : routes_) ASSERT_NO_FATAL_FAILURE(CopyAsPublished(route, dice));
    ASSERT_TRUE(SameBytes(destination_.Read(0, blank.size()), expected)) << "as published";
    ASSERT_TRUE(SameBytes(source_.Read(0, request.size()), request)) << "at the source";
  }

 private:
  // If every live byte arrives and the routes carry no more than that, each arrives exactly once.
  void AddRoutes(const Case& pair, int rank, uint32_t instance, int64_t live_bytes) {
    const Rank& to = pair.destination.ranks[rank];
    ASSERT_EQ(to.layout.Validate().message(), "");
    std::vector<const Layout*> sources;
    sources.reserve(pair.source.ranks.size());
    for (const Rank& from : pair.source.ranks) sources.push_back(&from.layout);
    const int ranks = std::ssize(pair.destination.ranks);
    const auto routes = engine::PlanRoutes(sources, to.layout, {rank, ranks, instance});
    ASSERT_TRUE(routes.ok()) << routes.status();
    int64_t bytes = 0;
    for (const engine::Route& route : *routes) {
      const int64_t prefix = to.selection.prefix;
      routes_.push_back(
          {EndOf(route, pair.source.ranks[route.source], source_, Role::kSource, prefix),
           EndOf(route, to, destination_, Role::kDestination, prefix), route,
           &pair.source.ranks[route.source]});
      ASSERT_EQ(routes_.back().source.TotalBytes(), routes_.back().destination.TotalBytes());
      bytes += routes_.back().destination.TotalBytes();
    }
    ASSERT_EQ(bytes, live_bytes) << "to rank " << rank << ":\n" << to.layout.ToString();
  }

  void CopyPoolToPool(const BothEnds& route) const {
    const RouteEnd& from = route.source;
    const RouteEnd& to = route.destination;
    std::vector<kernels::Box> boxes(to.route().pieces());
    for (int piece = 0; piece < to.route().pieces(); ++piece) {
      boxes[piece] = to.CopyFrom(from, to.Whole(piece));
    }
    copier_.Copy(boxes);
  }

  void CopyInChunks(const BothEnds& route, Dice& dice) const {
    const RouteEnd& from = route.source;
    const RouteEnd& to = route.destination;
    engine::Backlog backlog;
    for (int piece = 0; piece < from.route().pieces(); ++piece) {
      backlog.Add(from.Whole(piece), from.route().row_bytes(piece));
    }
    int64_t moved = 0;
    while (!backlog.empty()) {
      const int64_t limit = dice.Between(1, dice.OneIn(2) ? 200 : 200 + from.TotalBytes());
      std::vector<kernels::Box> gathers;
      std::vector<kernels::Box> scatters;
      int64_t used = 0;
      for (const Span& span : backlog.Take(limit)) {
        ASSERT_TRUE(from.Contains(span) && to.Contains(span));
        const int64_t offset = engine::NextSpanOffset(used);
        gathers.push_back(from.Gather(span, staging_.address() + offset));
        scatters.push_back(to.Scatter(span, staging_.address() + offset));
        used = offset + from.Bytes(span);
        moved += from.Bytes(span);
        ASSERT_TRUE(used <= limit || used == from.route().row_bytes(span.piece));
      }
      copier_.Copy(gathers);
      copier_.Copy(scatters);
    }
    ASSERT_EQ(moved, to.TotalBytes());
  }

  // In random steps, each with only the source's pages so far.
  void CopyAsPublished(const BothEnds& route, Dice& dice) const {
    const RouteEnd& to = route.destination;
    const int layers = route.source_rank->layout.layers;
    const int tokens = route.source_rank->selection.tokens;
    engine::Frontier frontier;
    int64_t moved = 0;
    for (int steps_left = dice.Between(1, 4); steps_left >= 0; --steps_left) {
      const engine::Step step =
          steps_left == 0 ? engine::Step{layers, tokens}
                          : engine::Step{dice.Between(0, layers), dice.Between(0, tokens)};
      const RouteEnd from =
          EndOf(route.route, *route.source_rank, source_, Role::kSource, to.prefix(), step.tokens);
      std::vector<kernels::Box> boxes;
      for (const engine::Frontier::Gain& gain : frontier.Advance(step)) {
        for (int piece = 0; piece < to.route().pieces(); ++piece) {
          const Span span = to.Part(piece, gain.layers, gain.tokens);
          if (to.Bytes(span) == 0) continue;
          ASSERT_TRUE(from.Contains(span));
          boxes.push_back(to.CopyFrom(from, span));
        }
      }
      copier_.Copy(boxes);
      moved += BytesOf(boxes);
    }
    ASSERT_EQ(moved, to.TotalBytes());
  }

  const Copier& copier_;
  Arena source_;
  Arena staging_;
  Arena destination_;
  std::vector<BothEnds> routes_;
};

using RouteProperty = CopierTest;

TEST_P(RouteProperty, MovesExactlyTheLiveElements) {
  // Pinned memory and a quota change nothing but the launch, so fewer cases do.
  const Copier& copier = GetParam();
  int cases = copier.source == copier.destination ? kCases : kCases / 3;
  if (const char* text = std::getenv("KVHAUL_CASES")) {
    ASSERT_TRUE(absl::SimpleAtoi(text, &cases) && cases > 0) << "KVHAUL_CASES is " << text;
  }
  Mover mover(copier);
  for (int seed = 0; seed < cases; ++seed) {
    Dice dice(seed);
    ASSERT_NO_FATAL_FAILURE(mover.Check(RandomCase(dice), dice)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, RouteProperty, ::testing::ValuesIn(AllCopiers()),
                         ::testing::PrintToStringParamName());

TEST(RandomCase, ReachesEveryFeature) {
  std::map<std::string, int> counts;
  for (int seed = 0; seed < kCases / 3; ++seed) {
    Dice dice(seed);
    for (const std::string& feature : RandomCase(dice).features) ++counts[feature];
  }
  const auto expect = [&](const std::string& prefix, const std::vector<std::string>& features) {
    for (const std::string& feature : features) {
      EXPECT_GE(counts[prefix + feature], 10) << prefix << feature;
    }
  };
  for (const char* side : {"from ", "to "}) {
    expect(side, {"layer-first", "page-first", "page-first-direct", "page-head", "vllm-nhd",
                  "vllm-hnd", "flashinfer-nhd", "flashinfer-hnd", "cross-layer", "trtllm"});
    expect(side,
           {"conv by channel", "conv by step", "transposed ssm", "a prefix that ends mid-page"});
  }
  expect("", {"bf16", "fp16", "fp32", "fp8_e4m3", "fp8_e5m2", "fp4x2"});
  expect("", {"unequal K and V", "window", "labels", "MLA", "MLA in FP4", "sparse MLA",
              "sparse MLA in FP8", "Mamba-2", "Gated DeltaNet", "hybrid", "compressed",
              "a layer with no cache"});
  expect("", {"formats differ by group", "types differ by group", "page sizes differ by group"});
  expect("", {"tp up", "tp down", "tp ratio not whole", "more ranks than heads", "uneven stages",
              "a stage without a group's layers", "cp on one side", "cp of different widths",
              "cp of different interleaves"});
  expect("", {"by page", "by slot", "null entries outside a window", "0 tokens", "1 token",
              "whole prompt cached", "sender prefix below the receiver's"});
  expect("", {"fused K and V", "padded pages", "attention and state overlaid", "unaligned bases",
              "reordered"});
}

}  // namespace
}  // namespace kvhaul::testing
