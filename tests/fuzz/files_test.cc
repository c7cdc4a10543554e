// Whatever a config or a trace holds, it is read into something sound or refused with a cause.

#include <sstream>

#include "absl/strings/str_cat.h"
#include "cli/bench/trace.h"
#include "gmock/gmock.h"
#include "kvhaul/layout.h"
#include "nlohmann/json.hpp"
#include "tests/fuzz/fuzzer.h"

namespace kvhaul::test {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kCommon =
    R"("num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 8,
       "num_key_value_heads": 2, "head_dim": 64, "torch_dtype": "bfloat16")";
constexpr std::string_view kKinds[] = {
    R"("model_type": "llama")",
    R"("kv_lora_rank": 512, "qk_rope_head_dim": 64)",
    R"("kv_lora_rank": 512, "qk_rope_head_dim": 64, "index_head_dim": 128, "index_topk": 64)",
    R"("sliding_window": 128, "layer_types":
       ["sliding_attention", "full_attention", "sliding_attention", "full_attention"])",
    R"("sliding_window": 128, "sliding_window_pattern": 2, "num_kv_shared_layers": 2)",
    R"("hybrid_override_pattern": "M*M-", "mamba_num_heads": 16, "mamba_head_dim": 32,
       "n_groups": 4, "ssm_state_size": 128, "conv_kernel": 4)",
    R"("full_attention_interval": 2, "linear_num_key_heads": 4, "linear_key_head_dim": 96,
       "linear_num_value_heads": 8, "linear_value_head_dim": 192, "linear_conv_kernel_dim": 3)"};

Json SomeConfig(Dice& dice) {
  return Json::parse(absl::StrCat("{", kCommon, ", ", dice.Among(kKinds), "}"));
}

Json& SomeMember(Dice& dice, Json& object) {
  return *std::next(object.begin(), static_cast<int>(dice.Below(object.size())));
}

void Mutate(Dice& dice, Json& object) {
  Json& value = SomeMember(dice, object);
  const Json others[] = {nullptr, true, "8", 2.5, Json::array(), Json::object(), {value, value}};
  if (value.is_number_integer() && dice.Below(4) != 0) {
    value = Awkward(dice, value.get<int64_t>());
  } else if (value.is_array() && !value.empty() && dice.Below(2) == 0) {
    Mutate(dice, value);
  } else {
    value = dice.Among(others);
  }
}

void ExpectRefusal(const Status& status) {
  EXPECT_EQ(status.code(), Code::kInvalidArgument) << status.message();
  EXPECT_THAT(status.message().size(), testing::AllOf(testing::Gt(10), testing::Lt(500)));
  EXPECT_THAT(status.message(), testing::Each(testing::Not(testing::AnyOf('\n', '\r', '\0'))));
}

TEST(Fuzz, Configs) {
  Fuzz([](Dice& dice) {
    Json config = SomeConfig(dice);
    if (dice.Below(4) == 0) config.update(SomeConfig(dice));
    for (size_t left = dice.Below(3); left > 0; --left) Mutate(dice, config);
    std::string text = (dice.Below(4) == 0 ? Json{{"text_config", config}} : config).dump();
    while (dice.Below(3) == 0) Garble(dice, text);
    SCOPED_TRACE(text);

    const Result<Model> model = Model::FromConfig(text);
    const Result<Layout> layout = model.ok() ? Layout::ForModel(*model) : model.status();
    if (!layout.ok()) {
      ExpectRefusal(layout.status());
      return false;
    }
    EXPECT_TRUE(layout->Validate().ok());
    EXPECT_GT(layout->RequestBytes(1), 0);
    return true;
  });
}

TEST(Fuzz, Traces) {
  Fuzz([](Dice& dice) {
    constexpr int64_t kLimit = 3;
    std::string text;
    for (size_t lines = 1 + dice.Below(4); lines > 0; --lines) {
      Json request = {{"timestamp", 0}, {"input_length", 6758}, {"hash_ids", {0, 1, 2}}};
      if (dice.Below(3) == 0) Mutate(dice, request);
      absl::StrAppend(&text, request.dump(), "\n");
    }
    while (dice.Below(2) == 0) Garble(dice, text);
    SCOPED_TRACE(text);

    std::istringstream trace(text);
    const Result<std::vector<int64_t>> lengths = cli::ReadTrace(trace, kLimit);
    if (!lengths.ok()) {
      ExpectRefusal(lengths.status());
      return false;
    }
    EXPECT_THAT(lengths->size(), testing::AllOf(testing::Ge(1), testing::Le(kLimit)));
    EXPECT_THAT(*lengths, testing::Each(testing::Gt(0)));
    return true;
  });
}

}  // namespace
}  // namespace kvhaul::test
