#include "engine/model/layer_kinds.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/model/keys.h"

namespace kvhaul::engine {
namespace {

enum class Kind : uint8_t { kNone, kFull, kWindow, kState, kFullAndState };
using enum Kind;

// The kind of each layer, and the value that says so.
struct Stack {
  std::vector<Kind> kinds;
  Config source;
};

struct Word {
  std::string_view json;
  Kind kind;
  Key needs = {};  // Without this key, the layer would pass for plain attention.
};

constexpr Word kTypeNames[] = {
    {R"("full_attention")", kFull},
    {R"("attention")", kFull},
    {R"("indexed_attention")", kFull, keys::kIndexSize},
    {R"("deepseek_sparse_attention")", kFull, keys::kIndexSize},
    {R"("sliding_attention")", kWindow},
    {R"("chunked_attention")", kWindow},
    {R"("linear_attention")", kState},
    {R"("mamba")", kState},
    {R"("mlp")", kNone},
    {R"("moe")", kNone},
};
constexpr Word kLetters[] = {
    {R"("*")", kFull}, {R"("M")", kState}, {R"("-")", kNone}, {R"("E")", kNone}};
constexpr Word kOneIsWindow[] = {{"0", kFull}, {"1", kWindow}};
constexpr Word kOneIsFull[] = {{"1", kFull}};  // MiniMax's 0 is lightning attention.
constexpr Word kIndexOwners[] = {{R"("full")", kFull}, {R"("shared")", kNone}};

// A key that has an entry for each layer.
struct List {
  Key key;
  absl::Span<const Word> words;
};

constexpr List kLists[] = {
    {"layer_types", kTypeNames},           {"layers_block_type", kTypeNames},
    {"hybrid_override_pattern", kLetters}, {"hybrid_layer_pattern", kOneIsWindow},
    {"attn_type_list", kOneIsFull},
};

constexpr Key kSignsOfState[] = {keys::kMambaStateSize, keys::kMambaHeadSize,  keys::kMambaKernel,
                                 keys::kDeltaKeySize,   keys::kDeltaValueSize, keys::kDeltaKernel,
                                 "attn_layer_indices"};

// Marks of models that window only some layers, by a rule that is in their code alone.
constexpr Key kHiddenWindowRule =
    "attention_chunk_size cache_implementation query_pre_attn_scalar attn_logit_softcapping "
    "layer_switch no_rope_layers no_rope_layer_interval decoder_sparse_step swiglu_limit "
    "final_logit_softcapping logit_scale swa_num_key_value_heads global_head_dim";

absl::StatusOr<int> CountLayers(const Config& config) {
  std::optional<int> listed;
  for (const List& list : kLists) {
    if (const auto value = config.FindOn(list.key)) {
      KVHAUL_ASSIGN_OR_RETURN(const auto entries, value->AsList());
      listed = entries.size();
    }
  }
  return config.Size(keys::kLayers, listed, kMaxLayers);
}

absl::StatusOr<Stack> ReadList(const Config& config, const Config& list,
                               absl::Span<const Word> words, int count) {
  KVHAUL_ASSIGN_OR_RETURN(const auto entries, list.AsList());
  const int size = entries.size();
  // Some lists go on through the draft layers.
  const auto drafts = config.Find("num_nextn_predict_layers");
  const bool with_drafts = size > count && drafts && drafts->Is(absl::StrCat(size - count));
  if (size != count && !with_drafts) {
    return list.Refuse(size, " entries for ", count, " layers");
  }
  Stack stack{{}, list};
  for (const Config& entry : absl::MakeSpan(entries).first(count)) {
    const auto* word = std::ranges::find_if(words, [&](const Word& w) { return entry.Is(w.json); });
    if (word == words.end()) {
      return entry.Refuse("no cache can be derived for such a layer; build a Layout by hand");
    }
    if (!word->needs.empty() && !config.Find(word->needs)) {
      return entry.Refuse("such a layer needs ", word->needs);
    }
    stack.kinds.push_back(word->kind);
  }
  return stack;
}

// Nothing, if the config has none of the lists.
absl::StatusOr<std::optional<Stack>> ReadLists(const Config& config, int count) {
  std::optional<Stack> first;
  for (const auto& [key, words] : kLists) {
    const auto list = config.Find(key);
    if (!list) continue;
    KVHAUL_ASSIGN_OR_RETURN(Stack stack, ReadList(config, *list, words, count));
    if (!first) {
      first = std::move(stack);
    } else if (stack.kinds != first->kinds) {
      return Invalid(first->source.Describe(), ", but ", list->Describe());
    }
  }
  return first;
}

// The last layer of each period has full attention.
absl::StatusOr<Stack> ReadPeriod(const Config& config, Key key, Kind others, int count) {
  KVHAUL_ASSIGN_OR_RETURN(const int period, config.Size(key));
  Stack stack{std::vector(count, others), *config.Find(key)};
  for (int layer = period - 1; layer < count; layer += period) stack.kinds[layer] = kFull;
  return stack;
}

absl::StatusOr<Stack> InferRecurrent(const Config& config, const Config& sign, int count) {
  if (const auto indices = config.Find("attn_layer_indices")) {
    Stack stack{std::vector(count, kState), *indices};
    KVHAUL_ASSIGN_OR_RETURN(const auto entries, indices->AsList());
    for (const Config& entry : entries) {
      KVHAUL_ASSIGN_OR_RETURN(const int layer, entry.AsInt(0, count - 1));
      stack.kinds[layer] = kFull;
    }
    return stack;
  }
  // Falcon-H1 runs attention and Mamba side by side.
  if (const auto width = config.Find("mamba_d_ssm")) {
    return Stack{std::vector(count, kFullAndState), *width};
  }
  if (!config.Find(keys::kQueryHeads)) return Stack{std::vector(count, kState), sign};
  return sign.Refuse("no key says which layers are recurrent; add layer_types");
}

absl::StatusOr<Stack> InferWindowed(const Config& config, const Config& window, int count) {
  if (config.Find(keys::kWindowPeriod)) {
    return ReadPeriod(config, keys::kWindowPeriod, kWindow, count);
  }
  // Llama 4 chunks the layers that have RoPE, which no_rope_layers marks with 1.
  if (config.Find("attention_chunk_size")) {
    if (const auto list = config.FindOn("no_rope_layers")) {
      return ReadList(config, *list, kOneIsWindow, count);
    }
    if (config.Find("no_rope_layer_interval")) {
      return ReadPeriod(config, "no_rope_layer_interval", kWindow, count);
    }
  }
  const auto first = config.Find(keys::kFirstWindowLayer);
  // A nested config may have been saved without the keys that have their model's default.
  const bool nested = !config.path().empty();
  if (config.FindOn(kHiddenWindowRule) || (first ? !config.Find(keys::kUseWindow) : nested)) {
    return window.Refuse("no key says which layers are windowed; add layer_types, or ",
                         "sliding_window_pattern: N if each Nth layer has full attention");
  }
  Stack stack{std::vector(count, kWindow), window};
  if (first) {
    KVHAUL_ASSIGN_OR_RETURN(const int full, first->AsInt(0, kMaxLayers));
    std::fill_n(stack.kinds.begin(), std::min(full, count), kFull);
  }
  return stack;
}

absl::StatusOr<Stack> ReadStack(const Config& config, int count, bool use_window) {
  KVHAUL_ASSIGN_OR_RETURN(const std::optional<Stack> listed, ReadLists(config, count));
  if (listed) return *listed;
  if (config.Find("full_attention_interval")) {
    return ReadPeriod(config, "full_attention_interval", kState, count);
  }
  for (const Key key : kSignsOfState) {
    if (const auto sign = config.Find(key)) return InferRecurrent(config, *sign, count);
  }
  if (const auto window = config.FindOn(keys::kWindow); window && use_window) {
    return InferWindowed(config, *window, count);
  }
  return Stack{std::vector(count, kFull), config};
}

// The last layers may read the caches of earlier ones.
absl::StatusOr<int> CountOwners(const Config& config, int count) {
  const auto value = config.Find(keys::kSharedLayers);
  if (!value) return count;
  KVHAUL_ASSIGN_OR_RETURN(const int shared, value->AsInt(0, count - 1));
  return count - shared;
}

// A sparse layer may reuse the tokens that an earlier layer's index chose.
absl::StatusOr<std::vector<int>> ReadIndexOwners(const Config& config, const LayerKinds& layers) {
  std::vector<int> owners = layers.full;
  if (const auto list = config.Find("indexer_types")) {
    KVHAUL_ASSIGN_OR_RETURN(const Stack stack, ReadList(config, *list, kIndexOwners, layers.count));
    std::erase_if(owners, [&](int layer) { return stack.kinds[layer] == kNone; });
  } else if (const auto rule = config.FindOn("index_topk_pattern index_topk_freq");
             rule && !rule->Is("1")) {
    return rule->Refuse("some layers have no index of their own; add indexer_types");
  }
  return owners;
}

}  // namespace

absl::StatusOr<LayerKinds> ReadLayerKinds(const Config& config) {
  LayerKinds layers;
  KVHAUL_ASSIGN_OR_RETURN(layers.count, CountLayers(config));
  KVHAUL_ASSIGN_OR_RETURN(const int owners, CountOwners(config, layers.count));
  KVHAUL_ASSIGN_OR_RETURN(const bool use_window, config.Flag(keys::kUseWindow, true));
  KVHAUL_ASSIGN_OR_RETURN(const Stack stack, ReadStack(config, layers.count, use_window));
  layers.source = stack.source.path();
  for (int layer = 0; layer < owners; ++layer) {
    const Kind kind = stack.kinds[layer];
    if (kind == kFull || kind == kFullAndState) layers.full.push_back(layer);
    if (kind == kState || kind == kFullAndState) layers.state.push_back(layer);
    if (kind == kWindow) layers.window.push_back(layer);
  }
  if (layers.full.empty() && layers.window.empty() && layers.state.empty()) {
    return stack.source.Refuse("no layer has a cache");
  }
  KVHAUL_ASSIGN_OR_RETURN(layers.index, ReadIndexOwners(config, layers));
  return layers;
}

}  // namespace kvhaul::engine
