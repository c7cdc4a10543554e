#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvhaul/model.h"

namespace kvhaul {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

struct Figures {
  int64_t per_token = 0;
  int64_t state = 0;
  int64_t request = 0;  // Of 8,192 tokens.
};

// Bytes, for a model in bf16 with an fp32 SSM state.
void ExpectFigures(const std::string& path_or_name, const Figures& expected) {
  SCOPED_TRACE(path_or_name);
  const Result<Model> model = Model::Load(path_or_name);
  ASSERT_TRUE(model.ok()) << model.status().message();
  EXPECT_EQ(model->dtype, DType::kBf16);
  Figures sum;
  for (const Model::Attention& group : model->attention) {
    const int values =
        group.heads * (group.key_size + group.value_size) + group.latent_size + group.rope_size;
    const int64_t row = 2 * values + group.index_size + group.index_size / 128 * 4;
    if (group.window == 0) sum.per_token += row * std::ssize(group.layers);
    sum.request += row * std::ssize(group.layers) * (group.window == 0 ? 8192 : group.window);
  }
  for (const Model::Recurrent& group : model->recurrent) {
    EXPECT_EQ(group.ssm_dtype, DType::kFp32);
    int64_t bytes = 4 * group.heads * group.rows * group.columns;
    for (const auto& section : group.conv) {
      bytes += 2 * section.heads * section.head_size * group.conv_steps;
    }
    sum.state += bytes * std::ssize(group.layers);
  }
  EXPECT_EQ(sum.per_token, expected.per_token);
  EXPECT_EQ(sum.state, expected.state);
  EXPECT_EQ(sum.request + sum.state, expected.request);
}

std::filesystem::path NewFolder(const std::string& name) {
  auto folder = std::filesystem::path(testing::TempDir()) / name;
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  return folder;
}

TEST(Load, BuiltInModels) {
  ExpectFigures("demo-gqa", {32'768, 0, 268'435'456});
  ExpectFigures("demo-hybrid", {16'384, 21'463'040, 155'680'768});
}

TEST(Load, FileOrItsFolder) {
  const auto folder = NewFolder("modèle 1");
  std::ofstream(folder / "config.json") << R"({"n_layer": 3, "n_head": 2, "n_embd": 16})";
  ExpectFigures(folder / "config.json", {192, 0, 192 * 8192});
  ExpectFigures(folder, {192, 0, 192 * 8192});
}

TEST(Load, ErrorsNameTheFileAndTheCause) {
  const auto folder = NewFolder("bad_model");
  const auto file = folder / "config.json";
  const auto expect_error = [&](const std::string& cause) {
    const Status status = Model::Load(folder).status();
    EXPECT_EQ(status.code(), Code::kInvalidArgument);
    EXPECT_THAT(status.message(), AllOf(HasSubstr("bad_model/config.json"), HasSubstr(cause)));
  };
  expect_error("No such file");
  std::ofstream(file) << "{}";
  expect_error("num_hidden_layers is missing");
  std::filesystem::resize_file(file, 17 << 20);
  expect_error("larger than 16 MiB");
  std::filesystem::remove(file);
  std::filesystem::create_directory(file);
  expect_error("Is a directory");
}

TEST(Load, PublishedConfigs) {
  const char* shared = std::getenv("KVHAUL_SHARED");
  if (shared == nullptr) GTEST_SKIP() << "KVHAUL_SHARED is not set";
  const std::pair<std::string, Figures> cases[] = {
      {"llama-3.1-8b", {131'072, 0, 1'073'741'824}},
      {"llama-3.1-70b", {327'680, 0, 2'684'354'560}},
      {"qwen3-0.6b", {114'688, 0, 939'524'096}},
      {"qwen3-235b-a22b", {192'512, 0, 1'577'058'304}},
      {"deepseek-v3", {70'272, 0, 575'668'224}},
      {"deepseek-v3.2", {78'324, 0, 641'630'208}},
      {"gpt-oss-120b", {36'864, 0, 306'708'480}},
      {"mimo-v2-flash", {23'040, 0, 214'302'720}},
      {"qwen3.5-35b-a3b", {20'480, 64'389'120, 232'161'280}},
      {"nemotron-3-nano-30b", {6'144, 49'082'368, 99'414'016}},
  };
  for (const auto& [name, figures] : cases) {
    ExpectFigures(std::filesystem::path(shared) / "models" / (name + ".json"), figures);
  }
}

}  // namespace
}  // namespace kvhaul
