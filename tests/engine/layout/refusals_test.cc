// Shapes, hand-built layouts and selections that cannot work, and what is said about each.

#include "engine/layout/placement.h"
#include "engine/status.h"
#include "tests/engine/layout/models.h"

namespace kvhaul::testing {
namespace {

using engine::Role;

::testing::Matcher<Status> Invalid(const std::string& text) {
  return Fails(Code::kInvalidArgument, text);
}

TEST(Refusals, OfOptions) {
  const std::vector<std::pair<LayoutOptions, std::string>> cases = {
      {{.tp = 3}, "tp=3 does not fit 4 heads"},
      {{.tp = 6}, "tp=6 does not fit 4 heads"},
      {{.tp = 0}, "must be at least 1"},
      {{.tp = 65536, .pp = 65536}, "4294967296 ranks, past the limit"},
      {{.tp = 2, .rank = 2}, "rank 2 is not among the 2 ranks"},
      {{.tp = 4, .cp = 3}, "cp=3 does not divide tp=4"},
      {{.pp = 4}, "pp=4 is more stages than the model's 3 layers"},
      {{.pp = 2, .stage_layers = {1, 1}}, "stage_layers [1, 1] does not split 3 layers"},
      {{.page_size = 0}, "the page size must be at least 1, not 0"},
      {{.pages = 0}, "at least 1 page, not 0"},
      {{.pages = INT64_MAX}, "would overflow"},
      {{.format = "nhd"}, R"(unknown format "nhd"; the formats are layer-first, )"},
      {{.key_scales = {1, 2}}, "2 FP8 scales for 3 layers"},
      {{.groups = {{"window", {}}}}, R"(no attention group "window")"},
  };
  for (const auto& [options, message] : cases) {
    EXPECT_THAT(Layout::ForModel(Gqa(), options).status(), Invalid(message));
  }
}

TEST(Refusals, OfModels) {
  const auto refusal = [](const Model::Attention& attention, const LayoutOptions& options) {
    return Layout::ForModel(OneGroup(attention), options).status();
  };
  EXPECT_THAT(refusal({.heads = INT32_MAX, .key_size = INT32_MAX, .value_size = 1}, {}),
              Invalid("would overflow"));
  EXPECT_THAT(refusal({.latent_size = 1 << 20}, {.pages = 1 << 26}), Invalid("would overflow"));
  EXPECT_THAT(refusal({.key_size = 24, .value_size = 32}, {.kv_dtype = DType::kFp4x2}),
              Invalid("FP4 needs a multiple of 16 channels, but key has 24"));
  EXPECT_THAT(refusal({.latent_size = 8, .tokens_per_slot = 4}, {.tp = 2, .cp = 2}),
              Invalid("the interleave, 1, would split a slot of 4 tokens"));
  EXPECT_THAT(refusal({}, {}), Invalid("set key_size and value_size"));
  Model hybrid = Hybrid();
  hybrid.recurrent[0].conv[1].heads = 3;
  EXPECT_THAT(Layout::ForModel(hybrid, {.tp = 2}).status(),
              Invalid("conv_b: tp=2 does not fit 3 heads"));
}

TEST(Refusals, OfHandBuiltLayouts) {
  const auto with = [](void (*edit)(Field&)) {
    Layout layout = *Layout::ForModel(Gqa(), {.pages = 2});
    edit(layout.groups[0].fields[1]);
    return layout.Validate();
  };
  EXPECT_THAT(with([](Field& field) { field.slot_stride = 255; }),
              Invalid(R"(field "value": the "slot" stride, 255, is less than the 256 bytes)"));
  EXPECT_THAT(with([](Field& field) { field.axes[0].stride = 0; }), Invalid("elements overlap"));
  EXPECT_THAT(with([](Field& field) { field.page_stride = -1; }), Invalid("stride is negative"));
  EXPECT_THAT(with([](Field& field) { field.page_stride = INT64_MAX; }), Invalid("would overflow"));
  EXPECT_THAT(with([](Field& field) { field.axes[0].begin = 1; }),
              Invalid(R"(axis "head" holds 4 from 1)"));
  EXPECT_THAT(with([](Field& field) { field.name = "key"; }), Invalid(R"("key" is there twice)"));
  EXPECT_THAT(with([](Field& field) { field.planes[2].layer = 3; }),
              Invalid("layer 3 is not among the model's 3"));
  EXPECT_THAT(with([](Field& field) { field.planes[2].layer = 0; }), Invalid("0 follows 1"));
  EXPECT_THAT(with([](Field& field) { field.planes[2].buffer = 1; }),
              Invalid(R"(layer 1 of "key" and layer 2 of "value" both start at offset 0)"));
}

Status Placed(const Model& model, const Selection& selection, Role role = Role::kDestination,
              const LayoutOptions& options = {.page_size = 4, .pages = 8}) {
  const Layout layout = *Layout::ForModel(model, options);
  return engine::ToPublic(engine::Place(layout, selection, role).status());
}

TEST(Refusals, OfSelections) {
  const std::vector<std::pair<Selection, std::string>> cases = {
      {{.tokens = 5, .pages = {0, -1}}, "page id -1 at index 1 is out of range"},
      {{.tokens = 5, .pages = {8, 0}}, "page id 8 at index 0 is out of range"},
      {{.tokens = 1, .pages = {32}, .by_slot = true}, "the pool has 32 slots"},
      {{.tokens = 5, .pages = {3, 3}}, "page id 3 is in the destination twice"},
      {{.tokens = 5, .pages = {3}}, "5 tokens need 2 pages, but it has 1"},
      {{.tokens = -1}, "tokens, not -1"},
      {{.tokens = 2, .prefix = 3}, "a prefix of 3 is not within the 2 tokens"},
      {{.group_pages = {{"window", {}}}}, R"(the pool has no group "window")"},
  };
  for (const auto& [selection, message] : cases) {
    EXPECT_THAT(Placed(Gqa(), selection), Invalid(message));
  }
  EXPECT_TRUE(Placed(Gqa(), {.tokens = 5, .pages = {3, 3}}, Role::kSource).ok());
  EXPECT_THAT(Placed(Hybrid(), {}), Invalid("the selection has no state slot"));
  EXPECT_THAT(Placed(OneGroup({.latent_size = 8, .tokens_per_slot = 4}),
                     {.tokens = 8, .prefix = 6, .pages = {0}}),
              Invalid(R"(a prefix of 6 ends inside a slot of group "full")"));
}

TEST(Refusals, OfABadIdAnywhereInALongTable) {
  constexpr int kPages = 67;
  for (const int32_t bad : {kPages, -1, INT32_MAX, INT32_MIN}) {
    for (int index = 0; index < kPages; ++index) {
      Selection selection{.tokens = kPages, .pages = std::vector<int32_t>(kPages, kPages - 1)};
      selection.pages[index] = bad;
      EXPECT_THAT(Placed(Gqa(), selection, Role::kSource, {.page_size = 1, .pages = kPages}),
                  Invalid(absl::StrCat("page id ", bad, " at index ", index, " is out of range")));
    }
  }
}

TEST(Refusals, OfARepeatOweNothingToEarlierTables) {
  for (const int32_t count : {65, 128, 1'000'000}) {
    const std::vector<int32_t> distinct = {0, 1, 2, count - 1};
    const std::vector<int32_t> repeating = {count - 1, 1, 2, count - 1};
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(engine::FindRepeat(distinct, count), std::nullopt);
      EXPECT_EQ(engine::FindRepeat(repeating, count), count - 1);
    }
  }
}

}  // namespace
}  // namespace kvhaul::testing
