// Who sends what to whom, and which pairs of layouts are refused.

#include "engine/route/planner.h"

#include <set>

#include "engine/route/binding.h"
#include "tests/engine/layout/models.h"

namespace kvhaul::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using Layouts = std::vector<Layout>;

Layouts Ranks(const Model& model, LayoutOptions options = {}) {
  Layouts layouts;
  for (options.rank = 0; options.rank < options.tp * options.pp; ++options.rank) {
    layouts.push_back(*Layout::ForModel(model, options));
  }
  return layouts;
}

std::vector<engine::Route> Routes(const Layouts& sources, const Layout& destination,
                                  const engine::Voter& voter = {}) {
  std::vector<const Layout*> pointers;
  for (const Layout& source : sources) pointers.push_back(&source);
  return engine::PlanRoutes(pointers, destination, voter).value();
}

// The source of each destination rank, which must get all its bytes from it, once.
std::vector<int> Elected(const Model& model, const LayoutOptions& from, const LayoutOptions& to) {
  const Layouts destinations = Ranks(model, to);
  std::vector<int> sources(destinations.size(), -1);
  for (const RoutePlan& route : *Plan(Ranks(model, from), destinations, 64)) {
    EXPECT_EQ(sources[route.to], -1);
    EXPECT_EQ(route.bytes, destinations[route.to].RequestBytes(64));
    sources[route.to] = route.from;
  }
  return sources;
}

TEST(Election, PairsEqualRanksWhereTheShapesMatch) {
  const auto same = ElementsAre(0, 1, 2, 3, 4, 5, 6, 7);
  EXPECT_THAT(Elected(Mla(), {.tp = 8}, {.tp = 8}), same);
  EXPECT_THAT(Elected(Gqa(4), {.tp = 8}, {.tp = 8}), same);
  EXPECT_THAT(Elected(Mla(), {.tp = 8, .cp = 2}, {.tp = 8, .cp = 2}), same);
  EXPECT_THAT(Elected(Gqa(2), {.tp = 8, .cp = 2}, {.tp = 8, .cp = 2}), same);
}

TEST(Election, SpreadsMoreDestinationsEvenly) {
  EXPECT_THAT(Elected(Mla(), {.tp = 4}, {.tp = 8}), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_THAT(Elected(Gqa(4), {.tp = 4}, {.tp = 8}), ElementsAre(0, 0, 1, 1, 2, 2, 3, 3));
  EXPECT_THAT(Elected(Mla(), {.tp = 4}, {.tp = 4, .cp = 2}), ElementsAre(0, 1, 2, 3));
}

TEST(Election, SpreadsStagesOverReplicas) {
  const Model model = OneGroup(Gqa(4).attention[0], 9);
  EXPECT_THAT(Elected(model, {.tp = 8}, {.tp = 4, .pp = 2}), ElementsAre(0, 2, 4, 6, 1, 3, 5, 7));
  EXPECT_THAT(Elected(model, {.tp = 8, .pp = 2}, {.tp = 8, .pp = 2}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

TEST(Election, SpreadsSmallInstancesOverAllReplicas) {
  for (const auto& [model, tp] : {std::pair(Mla(), 2), {Gqa(4), 4}, {Gqa(2), 2}, {Gqa(4), 2}}) {
    const Layouts sources = Ranks(model, {.tp = 8});
    const Layouts destinations = Ranks(model, {.tp = tp});
    std::set<int> used;
    for (uint32_t instance = 0; instance < 4; ++instance) {
      for (int rank = 0; rank < tp; ++rank) {
        for (const engine::Route& route : Routes(sources, destinations[rank], {rank, tp, instance}))
          used.insert(route.source);
      }
    }
    EXPECT_THAT(used, SizeIs(8)) << "at tp " << tp;
  }
}

TEST(Plan, CountsTheBytesAndRunsOfLlama70B) {
  const Model model = OneGroup({.heads = 8, .key_size = 128, .value_size = 128}, 80);
  const auto routes = *Plan(Ranks(model, {.tp = 4}), Ranks(model, {.tp = 8}), 8192);
  ASSERT_THAT(routes, SizeIs(8));
  for (int to = 0; to < 8; ++to) {
    EXPECT_THAT(routes[to], FieldsAre(to / 2, to, 1'310'720 * 256, 1'310'720));
  }
  // With equal shards, a run is one page of one layer's keys or values.
  EXPECT_THAT(*Plan(Ranks(model, {.tp = 8}), Ranks(model, {.tp = 8}), 8192),
              Each(::testing::Field(&RoutePlan::runs, 2 * 80 * 512)));
}

TEST(Plan, SendsOnlyStateForNoTokens) {
  const Layouts whole = Ranks(Hybrid());
  const int64_t layer = whole[0].StateBytes() / 2;
  EXPECT_THAT(*Plan(Ranks(Hybrid(), {.pp = 3}), whole, 0),
              ElementsAre(FieldsAre(0, 0, layer, 4), FieldsAre(2, 0, layer, 4)));
}

TEST(Planner, CutsARowThatWouldNotFitAStagingSlot) {
  const Model model = {.layers = 1,
                       .recurrent = {{.layers = {0}, .heads = 3, .rows = 1000, .columns = 1000}}};
  const auto layout = std::make_shared<Layout>(*Layout::ForModel(model));
  const auto bound = engine::BoundRoute::Bind(Routes({*layout}, *layout).at(0), layout,
                                              {.state = {0}}, engine::Role::kSource)
                         .value();
  int64_t bytes = 0;
  for (int piece = 0; piece < bound->pieces(); ++piece) {
    EXPECT_LE(bound->row_bytes(piece), engine::kMaxPieceRowBytes);
    bytes += bound->row_bytes(piece);
  }
  EXPECT_EQ(bytes, 12'000'000);
}

TEST(Binding, RefusesARouteThatThePoolDoesNotHold) {
  const Layouts whole = Ranks(Gqa());
  const engine::Route route = Routes(whole, whole[0]).at(0);
  const auto refusal = [&](const LayoutOptions& options) {
    const auto layout = std::make_shared<Layout>(*Layout::ForModel(Gqa(), options));
    const engine::Addresses addresses = {.kv = std::vector<uintptr_t>(6)};
    return engine::BoundRoute::Bind(route, layout, addresses, engine::Role::kSource)
        .status()
        .ToString();
  };
  EXPECT_THAT(refusal({.tp = 2}), HasSubstr(R"(does not hold the route's "head" 0:4)"));
  EXPECT_THAT(refusal({.pp = 2}), HasSubstr("does not hold the route's layer 2"));
  EXPECT_THAT(refusal({.tp = 2, .cp = 2}), HasSubstr("does not hold the route's tokens"));
}

void ExpectRefusal(const Layouts& sources, const Layouts& destinations, const std::string& text) {
  EXPECT_THAT(Plan(sources, destinations, 1).status(), Fails(Code::kFailedPrecondition, text));
}

TEST(Disagreement, NamesTheFieldAndBothValues) {
  const Layouts source = Ranks(Gqa());
  const Model::Attention attention = Gqa().attention[0];
  Model other = Gqa();
  other.name = "other";
  ExpectRefusal(source, Ranks(other),
                R"(the model is "tiny" at the source but "other" at the destination)");
  ExpectRefusal(source, Ranks(OneGroup(attention, 4)),
                "the number of layers is 3 at the source but 4 at");
  ExpectRefusal(source, Ranks(Gqa(), {.kv_dtype = DType::kFp16}),
                R"(field "key": the type is bf16 at the source but fp16 at)");
  ExpectRefusal(source, Ranks(OneGroup({.heads = 4, .key_size = 32, .value_size = 16})),
                R"(field "value": the shape is [channel 32, head 4] at the source but )"
                "[channel 16, head 4] at");
  other = Gqa();
  other.attention[0].window = 128;
  ExpectRefusal(source, Ranks(other), "the window is 0 at the source but 128 at");
  ExpectRefusal(Ranks(Gqa(), {.kv_dtype = DType::kFp8E4m3}),
                Ranks(Gqa(), {.kv_dtype = DType::kFp8E4m3, .value_scales = {1, 0.5, 1}}),
                R"(field "value": the FP8 scale of layer 1 is 1 at the source but 0.5 at)");
}

TEST(Disagreement, NamesAFieldThatOnlyOneSideHas) {
  Model labelled = Gqa();
  labelled.attention[0].label_size = 2;
  ExpectRefusal(Ranks(labelled), Ranks(Gqa()),
                R"(field "label": layer 0 has it at the source but not at the destination)");
  ExpectRefusal(Ranks(Gqa()), Ranks(labelled), R"(field "label": the destination needs)");
}

TEST(Disagreement, NamesWhatNoSourceHolds) {
  const auto first_of = [](const LayoutOptions& options) {
    return Layouts{*Layout::ForModel(Gqa(), options)};
  };
  ExpectRefusal(
      first_of({.tp = 2}), Ranks(Gqa()),
      R"(field "key": the destination needs [head 2:4, channel 0:32] of layer 0, but no)");
  ExpectRefusal(first_of({.pp = 2}), Ranks(Gqa()), "of layer 2, but no source rank holds it");
  ExpectRefusal(first_of({.tp = 2, .cp = 2}), Ranks(Gqa()), "token shard 1: ");
  Layouts mixed = Ranks(Gqa(), {.tp = 2, .cp = 2});
  mixed[1].groups[0].shard.interleave = 4;
  ExpectRefusal(mixed, Ranks(Gqa()), R"(split the tokens of group "full" in different ways)");
}

}  // namespace
}  // namespace kvhaul::testing
