// Where Layout::ForModel puts each element, against the shapes that serving engines allocate.

#include <nlohmann/json.hpp>

#include "engine/layout/sizes.h"
#include "tests/engine/layout/models.h"

namespace kvhaul::testing {
namespace {

using engine::BufferShape;
using engine::BufferShapes;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

constexpr int kL = 3;
constexpr int kB = 7;
constexpr int kP = 5;
constexpr int kH = 4;
constexpr int kD = 32;

struct Index {
  int kv, l, b, p, h, d;
};

struct Location {
  int buffer;
  int64_t offset;
};

// The place of a bf16 element in a C array.
Location At(int buffer, const std::vector<int>& shape, const std::vector<int>& index) {
  int64_t flat = 0;
  for (size_t i = 0; i < shape.size(); ++i) flat = flat * shape[i] + index[i];
  return {buffer, 2 * flat};
}

std::map<std::string, Location> InEachFormat(const Index& index) {
  const auto [kv, l, b, p, h, d] = index;
  const int t = b * kP + p;
  return {
      {"layer-first", At(kv * kL + l, {kB * kP, kH, kD}, {t, h, d})},
      {"page-first", At(kv, {kB * kP, kL, kH, kD}, {t, l, h, d})},
      {"page-first-direct", At(kv, {kB, kL, kP, kH, kD}, {b, l, p, h, d})},
      {"page-head", At(kv, {kB, kH, kP, kL, kD}, {b, h, p, l, d})},
      {"vllm-nhd", At(l, {2, kB, kP, kH, kD}, {kv, b, p, h, d})},
      {"vllm-hnd", At(l, {2, kB, kH, kP, kD}, {kv, b, h, p, d})},
      {"flashinfer-nhd", At(l, {kB, 2, kP, kH, kD}, {b, kv, p, h, d})},
      {"flashinfer-hnd", At(l, {kB, 2, kH, kP, kD}, {b, kv, h, p, d})},
      {"cross-layer", At(0, {kB, kL, 2, kP, kH, kD}, {b, l, kv, p, h, d})},
      {"trtllm", At(0, {kB, kL, 2, kH, kP, kD}, {b, l, kv, h, p, d})},
  };
}

Location Locate(const Layout& layout, const Index& i) {
  const Field& field = layout.groups[0].fields[i.kv];
  const Plane& plane = field.planes[i.l];
  return {plane.buffer, plane.offset + i.b * field.page_stride + i.p * field.slot_stride +
                            i.h * field.axes[0].stride + i.d * field.axes[1].stride};
}

// The length and the item size of each buffer.
using Descriptors = std::vector<std::pair<int64_t, int64_t>>;

Descriptors DescriptorsOf(const Layout& layout, bool state = false) {
  Descriptors descriptors;
  for (const BufferShape& shape : BufferShapes(layout, state)) {
    descriptors.emplace_back(shape.length, shape.item_size);
  }
  return descriptors;
}

TEST(Formats, MatchTheEnginesShapes) {
  for (const Index& index : std::vector<Index>{{0, 0, 0, 0, 0, 0},
                                               {1, 0, 0, 0, 0, 0},
                                               {0, 1, 0, 0, 0, 0},
                                               {0, 0, 1, 0, 0, 0},
                                               {0, 0, 0, 1, 0, 0},
                                               {0, 0, 0, 0, 1, 0},
                                               {0, 0, 0, 0, 0, 1},
                                               {1, kL - 1, kB - 1, kP - 1, kH - 1, kD - 1}}) {
    for (const auto& [format, expected] : InEachFormat(index)) {
      const Layout layout =
          *Layout::ForModel(Gqa(), {.page_size = kP, .pages = kB, .format = format});
      EXPECT_THAT(Locate(layout, index), FieldsAre(expected.buffer, expected.offset)) << format;
      EXPECT_EQ(layout.PoolBytes(), 2 * kL * kB * kP * kH * kD * 2) << format;
    }
  }
}

TEST(Formats, LayerFirstListsAllKeysThenAllValuesWithAPageAsTheItem) {
  const Model model = OneGroup({.heads = 4, .key_size = 192, .value_size = 128}, 2);
  const int64_t key = 16 * 4 * 192 * 2;
  const int64_t value = 16 * 4 * 128 * 2;
  EXPECT_EQ(DescriptorsOf(*Layout::ForModel(model, {.pages = 9})),
            Descriptors({{9 * key, key}, {9 * key, key}, {9 * value, value}, {9 * value, value}}));
}

TEST(Formats, MlaHasNoKeyValueAxisAndIsReplicated) {
  const Layout layout =
      *Layout::ForModel(Mla(), {.tp = 8, .rank = 5, .pages = 9, .format = "vllm-hnd"});
  EXPECT_EQ(DescriptorsOf(layout), Descriptors(3, {9 * 16 * 1152, 16 * 1152}));
}

TEST(Formats, Fp4KeepsItsScalesInBuffersOfTheirOwn) {
  const Layout layout =
      *Layout::ForModel(OneGroup({.heads = 4, .key_size = 32, .value_size = 32}, 1),
                        {.page_size = 1, .kv_dtype = DType::kFp4x2});
  EXPECT_EQ(DescriptorsOf(layout), Descriptors({{64, 64}, {64, 64}, {8, 8}, {8, 8}}));
}

TEST(Formats, SparseMlaHasRowsOf656BytesAndIndexPagesOf8448) {
  Model model = OneGroup({.latent_size = 512, .rope_size = 64, .sparse = true}, 1);
  model.attention.push_back({.name = "index", .layers = {0}, .index_size = 128});
  const Layout layout =
      *Layout::ForModel(model, {.page_size = 64, .pages = 3, .kv_dtype = DType::kFp8E4m3});
  EXPECT_EQ(DescriptorsOf(layout), Descriptors({{3 * 64 * 656, 64 * 656}, {3 * 8448, 8448}}));
  const std::vector<Field>& index = layout.groups[1].fields;
  EXPECT_THAT(index[0].planes, ElementsAre(Plane{.buffer = 1, .offset = 0}));
  EXPECT_THAT(index[1].planes, ElementsAre(Plane{.buffer = 1, .offset = 64 * 128}));
  EXPECT_EQ(index[0].slot_stride, 128);
  EXPECT_EQ(index[1].slot_stride, 4);
}

TEST(State, ListsConvLayersThenSsmLayersWithASlotAsTheItem) {
  const Layout layout = *Layout::ForModel(Hybrid(), {.tp = 2, .state_slots = 6});
  const int64_t conv = (20 + 7 + 7) * 3 * 2;
  const int64_t ssm = 4 * 5 * 7 * 4;
  EXPECT_EQ(DescriptorsOf(layout, true),
            Descriptors({{6 * conv, conv}, {6 * conv, conv}, {6 * ssm, ssm}, {6 * ssm, ssm}}));
  EXPECT_EQ(BufferShapes(layout, true).front().shard_dim, 34);
  EXPECT_EQ(BufferShapes(layout, true).back().shard_dim, 4);
}

TEST(State, ShardsEachConvSectionOnItsOwn) {
  // Rank 3 of 4 has a quarter of x, and shares the second group of B and C with rank 2.
  const auto fields = Layout::ForModel(Hybrid(), {.tp = 4, .rank = 3})->groups[1].fields;
  EXPECT_THAT(fields[0].axes,
              ElementsAre(Axis{"channel", 40, 30, 10, 6}, Axis{"step", 3, 0, 3, 2}));
  EXPECT_EQ(fields[1].axes[0], (Axis{"channel", 14, 7, 7, 6}));
  EXPECT_EQ(fields[2].axes, fields[1].axes);
  EXPECT_EQ(fields[1].planes[0].offset, 10 * 6);
  EXPECT_EQ(fields[2].planes[0].offset, 17 * 6);
}

TEST(State, FollowsTheEnginesOrderOfAxes) {
  const auto fields =
      Layout::ForModel(Hybrid(), {.tp = 4, .format = "vllm-nhd", .transpose_ssm = true})
          ->groups[1]
          .fields;
  EXPECT_THAT(fields[1].axes,
              ElementsAre(Axis{"channel", 14, 0, 7, 2}, Axis{"step", 3, 0, 3, 24 * 2}));
  EXPECT_EQ(fields[2].planes[0].offset, 17 * 2);
  EXPECT_THAT(fields[3].axes, ElementsAre(Axis{"head", 8, 0, 2, 140}, Axis{"row", 5, 0, 5, 4},
                                          Axis{"column", 7, 0, 7, 20}));
}

TEST(Sharding, GivesNeighboursTheSameHead) {
  for (int rank = 0; rank < 8; ++rank) {
    const Group group = Layout::ForModel(Gqa(), {.tp = 8, .rank = rank})->groups[0];
    EXPECT_THAT(group.fields[0].axes[0], FieldsAre("head", 4, rank / 2, 1, 64));
  }
  const Group group =
      Layout::ForModel(Gqa(), {.tp = 4, .cp = 2, .cp_interleave = 8, .rank = 3})->groups[0];
  EXPECT_THAT(group.fields[0].axes[0], FieldsAre("head", 4, 2, 2, 64));
  EXPECT_EQ(group.shard, (TokenShard{2, 1, 8}));
}

TEST(Sharding, GivesTheFirstStagesTheRemainderUnlessTold) {
  const Layout even = *Layout::ForModel(Gqa(), {.pp = 2, .rank = 0});
  EXPECT_THAT(even.groups[0].fields[0].planes, ElementsAre(Plane{0, 0}, Plane{1, 1}));
  EXPECT_FALSE(even.last_stage);
  const Layout told = *Layout::ForModel(Gqa(), {.pp = 2, .rank = 1, .stage_layers = {1, 2}});
  EXPECT_THAT(told.groups[0].fields[0].planes, ElementsAre(Plane{1, 0}, Plane{2, 1}));
  EXPECT_TRUE(told.last_stage);
}

TEST(Sizes, CountOnlyLiveSlots) {
  const Layout window = *Layout::ForModel(OneGroup({.latent_size = 8, .window = 10}));
  EXPECT_EQ(window.BytesPerToken(), 0);
  EXPECT_EQ(window.RequestBytes(100), 10 * 48);
  const Layout compressed = *Layout::ForModel(OneGroup({.latent_size = 8, .tokens_per_slot = 4}));
  EXPECT_EQ(compressed.BytesPerToken(), 12);
  EXPECT_EQ(compressed.RequestBytes(11), 2 * 48);
}

Layout Reported() {
  return *Layout::ForModel(
      Hybrid(), {.tp = 2, .rank = 1, .pages = 9, .state_slots = 6, .format = "vllm-hnd"});
}

TEST(Report, AsText) {
  EXPECT_EQ(Reported().ToString(),
            R"(model "hybrid", 3 layers: 256 B a token, 1528 B of state, 46032 B in all
  full: attention, vllm-hnd, 9 pages of 16, layers 1
    key          bf16     1 x [page 9, head 2:4 of 4, slot 16, channel 32]
    value        bf16     1 x [page 9, head 2:4 of 4, slot 16, channel 32]
  state: state, vllm-hnd, 6 slots, layers 0,2
    conv_x       bf16     2 x [slot 6, step 3, channel 20:40 of 40]
    conv_b       bf16     2 x [slot 6, step 3, channel 7:14 of 14]
    conv_c       bf16     2 x [slot 6, step 3, channel 7:14 of 14]
    ssm          fp32     2 x [slot 6, head 4:8 of 8, row 5, column 7]
)");
}

TEST(Report, AsJson) {
  Layout layout = Reported();
  layout.model = "modèle \"7\"\n";
  const auto report = nlohmann::json::parse(layout.ToJson());
  EXPECT_EQ(report["model"], layout.model);
  EXPECT_EQ(report["bytes_per_token"], 256);
  EXPECT_EQ(report["state_bytes"], 1528);
  EXPECT_EQ(report["pool_bytes"], 46032);
  EXPECT_EQ(report["groups"][1]["layers"].dump(), "[0,2]");
  const auto& group = report["groups"][0];
  EXPECT_EQ(group["format"], "vllm-hnd");
  EXPECT_EQ(group["pages"], 9);
  EXPECT_EQ(group["fields"][0]["shape"].dump(), "[2,32]");
  EXPECT_EQ(group["fields"][0]["dimensions"][1].dump(),
            R"({"begin":2,"name":"head","size":2,"stride":1024,"total":4})");
}

}  // namespace
}  // namespace kvhaul::testing
