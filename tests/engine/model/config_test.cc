#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvhaul/model.h"

namespace kvhaul {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Attention = Model::Attention;
using Layers = std::vector<int>;

// Members of a config. Where two fragments have the same key, the later one wins.
constexpr std::string_view kGqa =
    R"("num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 8,
       "num_key_value_heads": 2)";
constexpr std::string_view kMla = R"("kv_lora_rank": 512, "qk_rope_head_dim": 64)";
constexpr std::string_view kMamba =
    R"("mamba_num_heads": 16, "mamba_head_dim": 32, "n_groups": 4, "ssm_state_size": 128,
       "conv_kernel": 4)";
constexpr std::string_view kDeltaNet =
    R"("linear_num_key_heads": 4, "linear_key_head_dim": 96, "linear_num_value_heads": 8,
       "linear_value_head_dim": 192, "linear_conv_kernel_dim": 3)";
constexpr std::string_view kAlternating =
    R"("sliding_window": 128, "layer_types":
       ["sliding_attention", "full_attention", "sliding_attention", "full_attention"])";

// The plain config, with more members.
template <typename... Members>
std::string With(const Members&... members) {
  return absl::StrCat("{", kGqa, absl::StrCat(", ", members)..., "}");
}

std::string Nested(std::string_view config) {
  return absl::StrCat(R"({"text_config": )", config, "}");
}

Model Read(std::string_view json) {
  const Result<Model> model = Model::FromConfig(json);
  EXPECT_TRUE(model.ok()) << model.status().message() << "\n" << json;
  return model.ok() ? *model : Model();
}

// Each case is a config, and a part of the error that it must get.
void ExpectRefusals(const std::vector<std::pair<std::string, std::string_view>>& cases) {
  for (const auto& [json, cause] : cases) {
    SCOPED_TRACE(json.substr(0, 400));
    const Status status = Model::FromConfig(json).status();
    EXPECT_EQ(status.code(), Code::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr(cause));
    EXPECT_LT(status.message().size(), 300);
  }
}

Attention Full(Layers layers, int heads = 2, int key_size = 64, int value_size = 64) {
  return {
      .layers = std::move(layers), .heads = heads, .key_size = key_size, .value_size = value_size};
}

Attention Window(Layers layers, int heads = 2, int key_size = 64, int value_size = 64) {
  Attention group = Full(std::move(layers), heads, key_size, value_size);
  group.name = "window";
  group.window = 128;
  return group;
}

Model::Recurrent Mamba(Layers layers) {
  return {.layers = std::move(layers),
          .conv = {{"conv_x", 16, 32}, {"conv_b", 4, 128}, {"conv_c", 4, 128}},
          .conv_steps = 3,
          .heads = 16,
          .rows = 32,
          .columns = 128};
}

TEST(Attention, PlainConfig) {
  const Model expected = {
      .name = "llama", .layers = 4, .attention = {Full({0, 1, 2, 3})}, .recurrent = {}};
  EXPECT_EQ(Read(With(R"("model_type": "llama", "num_nextn_predict_layers": 1)")), expected);
  EXPECT_EQ(Read(With()).name, "");
}

TEST(Attention, HeadsAndSizes) {
  const Layers all = {0, 1, 2, 3};
  const std::pair<std::string_view, Attention> cases[] = {
      {R"("num_key_value_heads": null, "head_dim": null)", Full(all, 8)},
      {R"("head_dim": 128)", Full(all, 2, 128, 128)},
      {R"("head_dim": 128.0, "attention_head_dim": 128)", Full(all, 2, 128, 128)},
      {R"("attention_head_dim": 32)", Full(all, 2, 32, 32)},
      {R"("kv_channels": 32)", Full(all, 2, 32, 32)},
      {R"("head_dim": 192, "v_head_dim": 128)", Full(all, 2, 192, 128)},
      {R"("multi_query": true)", Full(all, 1)},
      {R"("multi_query": true, "new_decoder_architecture": true)", Full(all, 2)},
      {R"("multi_query_attention": false)", Full(all, 8)},
      {R"("attn_config": {"attn_type": "multiquery_attention"})", Full(all, 1)},
      {R"("use_mla": false, "kv_lora_rank": 512)", Full(all)},
      {R"("attn_type_list": [1, 1, 1, 1])", Full(all)},
      {R"("num_kv_shared_layers": 1)", Full({0, 1, 2})},
      {R"("add_cross_attention": false, "compress_ratios": [], "window_size": -1)", Full(all)},
  };
  for (const auto& [members, group] : cases) {
    EXPECT_THAT(Read(With(members)).attention, ElementsAre(group)) << members;
  }
}

TEST(Attention, Spellings) {
  for (const std::string_view json : {
           R"({"n_layer": 4, "n_embd": 512, "n_head": 8, "n_head_kv": 2})",
           R"({"n_layer": 4, "n_embed": 512, "n_head": 8, "num_kv_heads": 2})",
           R"({"n_layers": 4, "d_model": 512, "n_heads": 8, "attn_config": {"kv_n_heads": 2}})",
           R"({"n_layers": 4, "head_dim": 64, "n_kv_heads": 2})",
           R"({"num_layers": 4, "kv_channels": 64, "multi_query_group_num": 2})",
           R"({"num_layers": 4, "d_model": 512, "attention_heads": 8, "num_query_groups": 2})",
           R"({"num_layers": 4, "head_dim": 64, "num_attention_groups": 2})",
       }) {
    EXPECT_EQ(Read(json), Read(With())) << json;
  }
}

TEST(Window, EachWayToAlternate) {
  for (const std::string_view members : std::vector<std::string_view>{
           kAlternating,
           R"("sliding_window_size": 128, "hybrid_layer_pattern": [1, 0, 1.0, 0.0])",
           R"("sliding_window": 128, "sliding_window_pattern": 2)",
           R"("sliding_window": 128, "_sliding_window_pattern": 2)",
           R"("sliding_window": 128, "global_attn_every_n_layers": 2)",
           R"("sliding_window": 128, "global_attention_every_n_layers": 2)",
           R"("attention_chunk_size": 128, "no_rope_layers": [1, 0, 1, 0])",
           R"("attention_chunk_size": 128, "no_rope_layers": [], "no_rope_layer_interval": 2)",
           R"("attention_chunk_size": 128, "layer_types":
              ["chunked_attention", "attention", "chunked_attention", "attention"])",
           R"("sliding_window": 128, "hybrid_layer_pattern": [1, 0, 1, 0, 1],
              "num_nextn_predict_layers": 1)",
       }) {
    EXPECT_THAT(Read(With(members)).attention, ElementsAre(Full({1, 3}), Window({0, 2})))
        << members;
  }
}

TEST(Window, AloneItCoversEveryLayer) {
  EXPECT_THAT(Read(With(R"("sliding_window": 128)")).attention, ElementsAre(Window({0, 1, 2, 3})));
}

TEST(Window, StartsAtMaxWindowLayers) {
  const std::string_view on = R"("sliding_window": 128, "use_sliding_window": true)";
  EXPECT_THAT(Read(With(on, R"("max_window_layers": 3)")).attention,
              ElementsAre(Full({0, 1, 2}), Window({3})));
  EXPECT_EQ(Read(With(on, R"("max_window_layers": 70)")), Read(With()));
}

TEST(Window, CountsForNothingWhenOff) {
  const std::string_view off = R"("use_sliding_window": false)";
  EXPECT_EQ(Read(With(off, R"("sliding_window": 128, "max_window_layers": 1)")), Read(With()));
  EXPECT_EQ(Read(With(off, kAlternating)), Read(With()));
}

TEST(Window, GroupsMayDifferInShape) {
  EXPECT_THAT(Read(With(kAlternating, R"("v_head_dim": 32, "swa_num_key_value_heads": 4,
                                         "swa_head_dim": 96, "swa_v_head_dim": 48)"))
                  .attention,
              ElementsAre(Full({1, 3}, 2, 64, 32), Window({0, 2}, 4, 96, 48)));
  const std::string_view global = R"("global_head_dim": 256, "num_global_key_value_heads": 1)";
  EXPECT_THAT(Read(With(kAlternating, global)).attention,
              ElementsAre(Full({1, 3}, 1, 256, 256), Window({0, 2})));
  EXPECT_THAT(Read(With(kAlternating, global, R"("attention_k_eq_v": false)")).attention,
              ElementsAre(Full({1, 3}, 2, 256, 256), Window({0, 2})));
  EXPECT_EQ(Read(With(kAlternating, R"("per_layer_config": {
                        "01": {"head_dim": 256, "num_key_value_heads": 1},
                        "03": {"head_dim": 256, "num_key_value_heads": 1}})")),
            Read(With(kAlternating, global)));
}

TEST(Mla, IgnoresHeads) {
  const Attention latent = {.layers = {0, 1, 2, 3}, .latent_size = 512, .rope_size = 64};
  EXPECT_THAT(Read(With(kMla, R"("v_head_dim": 128, "qk_nope_head_dim": 128)")).attention,
              ElementsAre(latent));
}

TEST(Mla, SparseAddsAnIndexWhereALayerOwnsOne) {
  const std::string_view sparse = R"("index_head_dim": 128, "index_topk": 2048)";
  const Attention latent = {
      .layers = {0, 1, 2, 3}, .latent_size = 512, .rope_size = 64, .sparse = true};
  Attention index = {.name = "index", .layers = {0, 1, 2, 3}, .index_size = 128};
  EXPECT_THAT(Read(With(kMla, sparse)).attention, ElementsAre(latent, index));
  index.layers = {0, 3};
  const std::string_view owners = R"("indexer_types": ["full", "shared", "shared", "full"])";
  EXPECT_THAT(Read(With(kMla, sparse, owners)).attention, ElementsAre(latent, index));
}

TEST(Recurrent, MambaHybrid) {
  for (
      const std::string_view members : {
          R"("hybrid_override_pattern": "M*E-")",
          R"("layers_block_type": ["mamba", "attention", "moe", "mlp"], "num_hidden_layers": null)",
          R"("layer_types": ["linear_attention", "full_attention", "mlp", "mlp"],
              "hybrid_override_pattern": "M*--")",
      }) {
    const Model model = Read(With(kMamba, members));
    EXPECT_EQ(model.layers, 4);
    EXPECT_THAT(model.attention, ElementsAre(Full({1}))) << members;
    EXPECT_THAT(model.recurrent, ElementsAre(Mamba({0}))) << members;
  }
}

TEST(Recurrent, MambaBetweenOrBesideAttention) {
  const std::string_view mamba = R"("mamba_n_heads": 16, "mamba_d_head": 32, "mamba_n_groups": 4,
                                    "mamba_d_state": 128, "mamba_d_conv": 4)";
  const Model between = Read(With(mamba, R"("attn_layer_indices": [2])"));
  EXPECT_THAT(between.attention, ElementsAre(Full({2})));
  EXPECT_THAT(between.recurrent, ElementsAre(Mamba({0, 1, 3})));
  const Model beside = Read(With(mamba, R"("attn_layer_indices": null, "mamba_d_ssm": 512)"));
  EXPECT_THAT(beside.attention, ElementsAre(Full({0, 1, 2, 3})));
  EXPECT_THAT(beside.recurrent, ElementsAre(Mamba({0, 1, 2, 3})));
}

TEST(Recurrent, MambaAlone) {
  const Model model = Read(R"({"num_hidden_layers": 2, "num_heads": 16, "head_dim": 32,
                               "n_groups": 4, "state_size": 128, "conv_kernel": 4})");
  EXPECT_THAT(model.attention, IsEmpty());
  EXPECT_THAT(model.recurrent, ElementsAre(Mamba({0, 1})));
}

TEST(Recurrent, GatedDeltaNet) {
  const Model::Recurrent state = {
      .layers = {0, 1, 3},
      .conv = {{"conv_q", 4, 96}, {"conv_k", 4, 96}, {"conv_v", 8, 192}},
      .conv_steps = 2,
      .heads = 8,
      .rows = 96,
      .columns = 192};
  const Model model = Read(With(kDeltaNet, R"("full_attention_interval": 3)"));
  EXPECT_THAT(model.attention, ElementsAre(Full({2})));
  EXPECT_THAT(model.recurrent, ElementsAre(state));
}

TEST(Types, OfTheCacheAndTheState) {
  EXPECT_EQ(Read(With(R"("dtype": "float16", "torch_dtype": null)")).dtype, DType::kFp16);
  EXPECT_EQ(Read(With(R"("torch_dtype": "torch.float32")")).dtype, DType::kFp32);
  for (const std::string_view member :
       {R"("mamba_ssm_cache_dtype": "float16")", R"("mamba_ssm_dtype": "float16")"}) {
    const Model model = Read(With(kMamba, R"("hybrid_override_pattern": "MMM*")", member));
    EXPECT_EQ(model.dtype, DType::kBf16);
    EXPECT_THAT(model.recurrent,
                ElementsAre(testing::Field(&Model::Recurrent::ssm_dtype, DType::kFp16)));
  }
}

TEST(Text, NestedLanguageModel) {
  const std::string outer = R"({"model_type": "vl", "torch_dtype": "float16", "hidden_size": 7, )";
  const Model expected = Read(With(R"("model_type": "vl", "dtype": "float16")"));
  for (const std::string_view key : {"text_config", "llm_config", "language_config"}) {
    EXPECT_EQ(Read(absl::StrCat(outer, "\"", key, "\": ", With(R"("model_type": "t")"), "}")),
              expected);
  }
  EXPECT_EQ(Read(absl::StrCat(outer, R"("thinker_config": )", Nested(With()), "}")), expected);
  EXPECT_EQ(
      Read(absl::StrCat(outer, R"("text_config": )", With(R"("dtype": "float32")"), "}")).dtype,
      DType::kFp32);
}

TEST(Text, AsPythonAndWindowsWriteIt) {
  EXPECT_EQ(Read(With(R"("time_step_limit": [-Infinity, Infinity, NaN])")), Read(With()));
  EXPECT_EQ(Read(absl::StrCat("\xEF\xBB\xBF{\r\n", kGqa, "\r\n}\r\n")), Read(With()));
  EXPECT_EQ(Read(With(R"("model_type": "é \" NaN \\", "x": NaN)")).name, R"(é " NaN \)");
}

TEST(Refusal, BadText) {
  ExpectRefusals({
      {"", "empty input"},
      {"{\n\"a\": 1,\n}", "line 3"},
      {"{\"a\": \"\xFF\"}", "not JSON in UTF-8"},
      {R"({"a": ")" + std::string(1000, 'x') + "\\", "not JSON"},
      {"[1]", "the config is [1]: expected a JSON object"},
      {"{}", "num_hidden_layers is missing"},
      {Nested("3"), "text_config is 3: expected an object"},
      {std::string(65, '['), "nested more than 64 deep"},
      {With() + std::string(16 << 20, ' '), "larger than 16 MiB"},
      {With("\"" + std::string(1025, 'k') + "\": 1"), "longer than 1024 bytes"},
      {With(R"("\u001bwindow": "\n")"), R"(\033window is "\n")"},
  });
}

TEST(Refusal, BadValues) {
  const std::string_view hybrid = R"("hybrid_override_pattern": "MMM*")";
  ExpectRefusals({
      {With(R"("num_hidden_layers": 0)"), "num_hidden_layers is 0"},
      {With(R"("num_hidden_layers": 4097)"), "from 1 to 4096"},
      {With(R"("head_dim": -64)"), "head_dim is -64"},
      {With(R"("head_dim": 1.5)"), "head_dim is 1.5"},
      {With(R"("head_dim": "64")"), R"(head_dim is "64")"},
      {With(R"("head_dim": true)"), "head_dim is true"},
      {With(R"("head_dim": NaN)"), R"(head_dim is "NaN")"},
      {With(R"("head_dim": 4294967360)"), "head_dim is 4294967360"},
      {Nested(With(R"("num_key_value_heads": [2, 4])")),
       "text_config.num_key_value_heads is [2,4]"},
      {With(R"("num_key_value_heads": 3)"), "is 8: no multiple of num_key_value_heads, 3"},
      {With(R"("hidden_size": 500)"), "hidden_size is 500: no multiple"},
      {With(R"("use_sliding_window": "no")"), "expected true or false"},
      {With(R"("dtype": "int8")"), R"(dtype is "int8")"},
      {With(R"("model_type": 3)"), "model_type is 3: expected a string"},
      {With(R"("layer_types": 3)"), "layer_types is 3: expected a list"},
      {With(R"("layer_types": ["attention"])"), "1 entries for 4 layers"},
      {With(R"("hybrid_override_pattern": "*****")"), "5 entries for 4 layers"},
      {With(R"("hybrid_override_pattern": "-E-E")"), "no layer has a cache"},
      {With(R"("num_kv_shared_layers": 4)"), "num_kv_shared_layers is 4"},
      {With(R"("per_layer_config": {"4": {}})"), "expected a layer from 0 to 3"},
      {With(kMamba, R"("attn_layer_indices": [4])"), "attn_layer_indices[0] is 4"},
      {With(kMamba, hybrid, R"("conv_kernel": 1)"), "conv_kernel is 1"},
      {With(kMamba, hybrid, R"("n_groups": 3)"), "no multiple of n_groups"},
  });
}

TEST(Refusal, Contradictions) {
  ExpectRefusals({
      {With(R"("n_layer": 5)"), "num_hidden_layers is 4, but n_layer is 5"},
      {With(R"("dtype": "float16", "torch_dtype": "float32")"), R"(but torch_dtype is "float32")"},
      {With(kAlternating, R"("sliding_window_size": 64)"), "but sliding_window_size is 64"},
      {With(kAlternating, R"("hybrid_layer_pattern": [0, 1, 0, 1])"), "but hybrid_layer_pattern"},
      {With(kAlternating, R"("use_sliding_window": false, "swa_head_dim": 8)"),
       "use_sliding_window is false"},
  });
}

TEST(Refusal, KeysThatCannotTell) {
  const std::string_view window = R"("sliding_window": 128)";
  ExpectRefusals({
      {With(window, R"("query_pre_attn_scalar": 256)"), "add layer_types"},
      {With(window, R"("max_window_layers": 2)"), "add layer_types"},
      {Nested(With(window)), "text_config.sliding_window is 128: no key says"},
      {With(R"("attention_chunk_size": 8192)"), "attention_chunk_size is 8192: no key says"},
      {Nested(With(kAlternating)), "add head_dim"},
      {Nested(With(kAlternating, R"("num_key_value_heads": null)")), "add num_key_value_heads"},
      {With(kAlternating, R"("sliding_window": null)"), "sliding_window is missing"},
      {With(kAlternating, R"("attention_value_scale": 0.7)"), "add swa_num_key_value_heads"},
      {With(kMamba), "ssm_state_size is 128: no key says which layers are recurrent"},
      {With(kDeltaNet), "linear_key_head_dim is 96: no key says"},
      {With(R"("full_attention_interval": 2)"), "full_attention_interval gives recurrent layers"},
      {With(R"("qk_rope_head_dim": 64)"), "kv_lora_rank is missing"},
      {With(R"("kv_lora_rank": 512)"), "qk_rope_head_dim is missing"},
      {With(kMla, R"("index_topk": 2048)"), "needs index_head_dim"},
      {With(kMla, R"("index_head_dim": 128, "index_topk_freq": 4)"), "add indexer_types"},
      {With(R"("num_hidden_layers": 1, "layer_types": ["indexed_attention"])"),
       "needs index_head_dim"},
  });
}

TEST(Refusal, OtherCaches) {
  ExpectRefusals({
      {With(R"("num_hidden_layers": 1, "layer_types": ["conv"])"), R"(layer_types[0] is "conv")"},
      {With(R"("hybrid_override_pattern": "**X*")"), R"(hybrid_override_pattern[2] is "X")"},
      {With(R"("attn_type_list": [0, 0, 0, 1])"), "attn_type_list[0] is 0"},
      {With(R"("index_head_dim": 128)"), "index_head_dim is 128"},
      {With(kMla, kAlternating), "layer_types gives windowed layers"},
      {With(kMla, R"("per_layer_config": {"1": {}})"), "per_layer_config is"},
      {With(R"("per_layer_config": {"1": {"head_dim": 8}})"), "layers 0 and 1"},
      {With(R"("per_layer_config": {"1": {"skip": 1}})"), "per_layer_config.1.skip is 1"},
      {With(R"("attn_config": {"sliding_window_size": 8})"),
       "attn_config.sliding_window_size is 8"},
      {R"({"is_encoder_decoder": true, "text_config": {}})", "is_encoder_decoder is true"},
  });
  for (const std::string key :
       {"is_encoder_decoder", "cross_attention_layers", "type_vocab_size", "mem_len",
        "compress_ratios", "sparse_attention_config", "block_configs", "kv_source_layers",
        "use_cla", "zero_expert_num", "mamba_dt_rank", "lru_width", "linear_attn_config",
        "conv_L_cache", "interleaved_sliding_window", "attn_layer_period", "attention_layers",
        "num_key_value_heads_per_layer", "novel_head_dim"}) {
    ExpectRefusals({{With("\"" + key + "\": 2"), key + " is 2: no cache can be derived"}});
  }
}

}  // namespace
}  // namespace kvhaul
