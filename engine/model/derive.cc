#include "engine/model/derive.h"

#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "engine/model/config.h"
#include "engine/model/keys.h"
#include "engine/model/layer_kinds.h"
#include "engine/model/shapes.h"
#include "engine/model/telltales.h"

namespace kvhaul::engine {
namespace {

constexpr std::pair<std::string_view, DType> kDTypes[] = {
    {"bfloat16", DType::kBf16}, {"bf16", DType::kBf16},  {"float16", DType::kFp16},
    {"fp16", DType::kFp16},     {"half", DType::kFp16},  {"float32", DType::kFp32},
    {"fp32", DType::kFp32},     {"float", DType::kFp32},
};

absl::StatusOr<DType> ReadDType(const Config& config, Key key, DType fallback) {
  if (!config.Find(key)) return fallback;
  KVHAUL_ASSIGN_OR_RETURN(const Config value, config.Get(key));
  KVHAUL_ASSIGN_OR_RETURN(const std::string text, value.AsText());
  for (const auto& [name, dtype] : kDTypes) {
    if (absl::StripPrefix(text, "torch.") == name) return dtype;
  }
  return value.Refuse("expected bfloat16, float16 or float32");
}

// A multimodal config nests its language model, whose cache is the one that moves.
absl::StatusOr<Config> FindLanguageModel(const Config& root) {
  if (!root.Find(keys::kTextConfig)) return root;
  if (const auto flag = root.FindOn("is_encoder_decoder")) {
    return flag->Refuse("no cache can be derived for cross attention; build a Layout by hand");
  }
  return root.Get(keys::kTextConfig);
}

}  // namespace

absl::StatusOr<Model> DeriveModel(std::string_view json) {
  KVHAUL_ASSIGN_OR_RETURN(const Config root, Config::Parse(json));
  KVHAUL_ASSIGN_OR_RETURN(const Config config, FindLanguageModel(root));
  KVHAUL_RETURN_IF_ERROR(RefuseTelltales(config));
  KVHAUL_ASSIGN_OR_RETURN(const LayerKinds layers, ReadLayerKinds(config));

  Model model;
  model.layers = layers.count;
  if (const auto type = root.Find("model_type")) {
    KVHAUL_ASSIGN_OR_RETURN(model.name, type->AsText());
  }
  const Config& typed = config.Find(keys::kDType) ? config : root;
  KVHAUL_ASSIGN_OR_RETURN(model.dtype, ReadDType(typed, keys::kDType, DType::kBf16));
  KVHAUL_ASSIGN_OR_RETURN(model.attention, ReadAttention(config, layers));
  if (layers.state.empty()) return model;

  absl::StatusOr<Model::Recurrent> state = ReadRecurrent(config);
  KVHAUL_RETURN_IF_ERROR(Within(state.status(), layers.source,
                                " gives recurrent layers, to be Mamba-2 or Gated DeltaNet"));
  state->layers = layers.state;
  KVHAUL_ASSIGN_OR_RETURN(state->ssm_dtype, ReadDType(config, keys::kSsmDType, DType::kFp32));
  model.recurrent.push_back(*std::move(state));
  return model;
}

}  // namespace kvhaul::engine
