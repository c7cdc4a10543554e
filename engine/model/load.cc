// Where a Model comes from: text, a file, a folder, or the built-in ones.

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "engine/model/config.h"
#include "engine/model/derive.h"
#include "engine/status.h"
#include "kvhaul/model.h"

namespace kvhaul {
namespace engine {
namespace {

Model DemoGqa() {
  return {.name = "demo-gqa",
          .layers = 8,
          .attention = {{.layers = {0, 1, 2, 3, 4, 5, 6, 7},
                         .heads = 8,
                         .key_size = 128,
                         .value_size = 128}},
          .recurrent = {}};
}

// Each sixth layer has attention, and the others Mamba-2.
Model DemoHybrid() {
  return {
      .name = "demo-hybrid",
      .layers = 24,
      .attention = {{.layers = {5, 11, 17, 23}, .heads = 8, .key_size = 128, .value_size = 128}},
      .recurrent = {{
          .layers = {0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 12, 13, 14, 15, 16, 18, 19, 20, 21, 22},
          .conv = {{"conv_x", 32, 64}, {"conv_b", 8, 128}, {"conv_c", 8, 128}},
          .conv_steps = 3,
          .heads = 32,
          .rows = 64,
          .columns = 128,
      }}};
}

// Stops soon after the limit, so that a file of weights given by mistake is refused quickly.
absl::StatusOr<std::string> ReadConfigFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  char chunk[1 << 14];
  while (file && text.size() <= kMaxConfigBytes) {
    file.read(chunk, sizeof(chunk));
    text.append(chunk, file.gcount());
  }
  if (!file && !file.eof()) {
    return Invalid(std::generic_category().message(errno),
                   "; a model is a config.json, a folder with one, demo-hybrid or demo-gqa");
  }
  return text;
}

absl::StatusOr<Model> LoadFile(std::filesystem::path path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) path /= "config.json";
  const absl::StatusOr<std::string> text = ReadConfigFile(path);
  absl::StatusOr<Model> model = text.ok() ? DeriveModel(*text) : text.status();
  KVHAUL_RETURN_IF_ERROR(Within(model.status(), Quoted(path.string())));
  return model;
}

}  // namespace
}  // namespace engine

Result<Model> Model::FromConfig(std::string_view json) {
  return engine::ToPublic(engine::DeriveModel(json));
}

Result<Model> Model::Load(const std::string& path_or_name) {
  for (const Model& model : {engine::DemoHybrid(), engine::DemoGqa()}) {
    if (model.name == path_or_name) return model;
  }
  return engine::ToPublic(engine::LoadFile(path_or_name));
}

}  // namespace kvhaul
