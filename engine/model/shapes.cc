#include "engine/model/shapes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "absl/strings/numbers.h"
#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/model/keys.h"

namespace kvhaul::engine {
namespace {

using Attention = Model::Attention;
using Groups = std::vector<Attention>;

// A size that must divide the size under `whole`.
absl::StatusOr<int> ReadDivisor(const Config& config, Key part, Key whole) {
  KVHAUL_ASSIGN_OR_RETURN(const int divisor, config.Size(part));
  KVHAUL_ASSIGN_OR_RETURN(const int total, config.Size(whole));
  if (total % divisor == 0) return divisor;
  return config.Find(whole)->Refuse("no multiple of ", config.Find(part)->path(), ", ", divisor);
}

absl::StatusOr<int> ReadKvHeads(const Config& config) {
  // Falcon's new decoder overrides multi_query, and ChatGLM can turn its groups off.
  KVHAUL_ASSIGN_OR_RETURN(const bool multi_query, config.Flag("multi_query", false));
  KVHAUL_ASSIGN_OR_RETURN(const bool new_decoder, config.Flag("new_decoder_architecture", false));
  KVHAUL_ASSIGN_OR_RETURN(const bool grouped, config.Flag("multi_query_attention", true));
  const auto type = config.Find("attn_config.attn_type");
  if ((multi_query && !new_decoder) || (type && type->Is(R"("multiquery_attention")"))) {
    return 1;
  }
  if (!grouped || !config.Find(keys::kKvHeads)) return config.Size(keys::kQueryHeads);
  if (!config.Find(keys::kQueryHeads)) return config.Size(keys::kKvHeads);
  return ReadDivisor(config, keys::kKvHeads, keys::kQueryHeads);
}

absl::StatusOr<int> ReadKeySize(const Config& config) {
  if (config.Find(keys::kKeySize)) return config.Size(keys::kKeySize);
  KVHAUL_ASSIGN_OR_RETURN(const int heads,
                          ReadDivisor(config, keys::kQueryHeads, keys::kHiddenSize));
  KVHAUL_ASSIGN_OR_RETURN(const int hidden, config.Size(keys::kHiddenSize));
  return hidden / heads;
}

// The entries of per_layer_config, by layer.
absl::StatusOr<std::map<int, Config>> ReadExceptions(const Config& config, int count) {
  std::map<int, Config> exceptions;
  const auto table = config.Find("per_layer_config");
  if (!table) return exceptions;
  KVHAUL_ASSIGN_OR_RETURN(const auto entries, table->AsObject());
  for (const auto& [id, entry] : entries) {
    int layer = 0;
    if (!absl::SimpleAtoi(id, &layer) || layer < 0 || layer >= count) {
      return entry.Refuse("expected a layer from 0 to ", count - 1, " as its key");
    }
    KVHAUL_ASSIGN_OR_RETURN(const auto members, entry.AsObject());
    for (const auto& [name, value] : members) {
      if (name != "head_dim" && name != "num_key_value_heads" && name != "num_attention_heads") {
        return value.Refuse("only heads and their size may differ by layer");
      }
    }
    exceptions.emplace(layer, entry);
  }
  return exceptions;
}

// The layers of a group must all make the same exception, or none.
absl::StatusOr<int> ReadException(const std::map<int, Config>& exceptions,
                                  const std::vector<int>& layers, Key key, int usual) {
  std::optional<int> agreed;
  for (const int layer : layers) {
    const auto entry = exceptions.find(layer);
    KVHAUL_ASSIGN_OR_RETURN(const int size,
                            entry == exceptions.end() ? usual : entry->second.Size(key, usual));
    if (agreed.value_or(size) != size) {
      return Invalid("per_layer_config gives layers ", layers.front(), " and ", layer,
                     ", of one kind, different values of ", SpellingsOf(key).front());
    }
    agreed = size;
  }
  return agreed.value_or(usual);
}

// The keys under which one group departs from the sizes of the whole model.
struct GroupKeys {
  Key heads;
  Key key_size;
  Key value_size;
};

absl::StatusOr<Attention> ReadGroup(const Config& config, const LayerKinds& layers,
                                    const GroupKeys& own, Attention group) {
  KVHAUL_ASSIGN_OR_RETURN(const auto exceptions, ReadExceptions(config, layers.count));
  KVHAUL_ASSIGN_OR_RETURN(int heads, ReadKvHeads(config));
  KVHAUL_ASSIGN_OR_RETURN(heads, config.Size(own.heads, heads));
  KVHAUL_ASSIGN_OR_RETURN(group.heads,
                          ReadException(exceptions, group.layers, keys::kKvHeads, heads));
  KVHAUL_ASSIGN_OR_RETURN(int size, ReadKeySize(config));
  KVHAUL_ASSIGN_OR_RETURN(size, config.Size(own.key_size, size));
  KVHAUL_ASSIGN_OR_RETURN(group.key_size,
                          ReadException(exceptions, group.layers, keys::kKeySize, size));
  KVHAUL_ASSIGN_OR_RETURN(size, config.Size(keys::kValueSize, group.key_size));
  KVHAUL_ASSIGN_OR_RETURN(group.value_size, config.Size(own.value_size, size));
  return group;
}

absl::StatusOr<Attention> ReadFull(const Config& config, const LayerKinds& layers) {
  // Gemma 4 heeds its global head count only together with this flag.
  KVHAUL_ASSIGN_OR_RETURN(const bool own_heads, config.Flag("attention_k_eq_v", true));
  const GroupKeys own = {own_heads ? keys::kFullKvHeads : keys::kKvHeads, keys::kFullKeySize,
                         keys::kValueSize};
  return ReadGroup(config, layers, own, {.name = "full", .layers = layers.full});
}

absl::StatusOr<Attention> ReadWindowed(const Config& config, const LayerKinds& layers) {
  // Nested in a multimodal config, Gemma leaves out sizes that have its own defaults.
  for (const Key key : {keys::kKvHeads, keys::kKeySize}) {
    if (!config.path().empty() && !config.Find(key)) {
      return Invalid(config.path(),
                     " has windowed layers, and such models have defaults of their own; add ",
                     SpellingsOf(key).front());
    }
  }
  // Transformers saves MiMo without this key, and doubles the heads in its code.
  if (const auto scale = config.Find("attention_value_scale");
      scale && !config.Find(keys::kWindowKvHeads)) {
    return scale->Refuse("such models have other heads in windowed layers; add ",
                         keys::kWindowKvHeads);
  }
  const GroupKeys own = {keys::kWindowKvHeads, keys::kWindowKeySize, keys::kWindowValueSize};
  return ReadGroup(config, layers, own, {.name = "window", .layers = layers.window});
}

absl::StatusOr<Groups> ReadKeysAndValues(const Config& config, const LayerKinds& layers) {
  KVHAUL_ASSIGN_OR_RETURN(Attention full, ReadFull(config, layers));
  if (layers.window.empty()) return Groups{full};
  KVHAUL_ASSIGN_OR_RETURN(Attention windowed, ReadWindowed(config, layers));
  KVHAUL_ASSIGN_OR_RETURN(const bool use_window, config.Flag(keys::kUseWindow, true));
  if (use_window) {
    KVHAUL_ASSIGN_OR_RETURN(windowed.window, config.Size(keys::kWindow, {}, kMaxTokens));
    return full.layers.empty() ? Groups{windowed} : Groups{full, windowed};
  }
  // With the window off, these layers join the full ones.
  if (std::tie(windowed.heads, windowed.key_size, windowed.value_size) !=
      std::tie(full.heads, full.key_size, full.value_size)) {
    return config.Find(keys::kUseWindow)->Refuse("the windowed layers have a shape of their own");
  }
  full.layers.insert(full.layers.end(), layers.window.begin(), layers.window.end());
  std::ranges::sort(full.layers);
  return Groups{full};
}

absl::StatusOr<Groups> ReadLatent(const Config& config, const LayerKinds& layers) {
  Attention full = {.name = "full", .layers = layers.full};
  KVHAUL_ASSIGN_OR_RETURN(full.latent_size, config.Size(keys::kLatentSize));
  KVHAUL_ASSIGN_OR_RETURN(full.rope_size, config.Size(keys::kRopeSize));
  if (!layers.window.empty()) {
    return Invalid(layers.source, " gives windowed layers, which cannot be derived with ",
                   keys::kLatentSize);
  }
  if (const auto table = config.FindOn("per_layer_config")) {
    return table->Refuse("cannot be derived with ", keys::kLatentSize);
  }
  Attention index = {.name = "index", .layers = layers.index};
  KVHAUL_ASSIGN_OR_RETURN(index.index_size, config.Size(keys::kIndexSize, 0));
  full.sparse = index.index_size > 0;
  if (const auto sign = config.FindOn("index_topk index_n_heads"); sign && !full.sparse) {
    return sign->Refuse("sparse attention needs ", keys::kIndexSize);
  }
  return full.sparse && !index.layers.empty() ? Groups{full, index} : Groups{full};
}

absl::StatusOr<Model::Recurrent> ReadMamba(const Config& config) {
  Model::Recurrent state;
  KVHAUL_ASSIGN_OR_RETURN(state.heads, config.Size(keys::kMambaHeads));
  // Where there is no attention, head_dim is Mamba's.
  const bool named = config.Find(keys::kMambaHeadSize) || config.Find(keys::kQueryHeads);
  KVHAUL_ASSIGN_OR_RETURN(state.rows, config.Size(named ? keys::kMambaHeadSize : keys::kKeySize));
  KVHAUL_ASSIGN_OR_RETURN(state.columns, config.Size(keys::kMambaStateSize));
  KVHAUL_ASSIGN_OR_RETURN(const int groups,
                          ReadDivisor(config, keys::kMambaGroups, keys::kMambaHeads));
  state.conv = {{"conv_x", state.heads, state.rows},
                {"conv_b", groups, state.columns},
                {"conv_c", groups, state.columns}};
  return state;
}

absl::StatusOr<Model::Recurrent> ReadDeltaNet(const Config& config) {
  Model::Recurrent state;
  KVHAUL_ASSIGN_OR_RETURN(state.heads, config.Size(keys::kDeltaValueHeads));
  KVHAUL_ASSIGN_OR_RETURN(state.rows, config.Size(keys::kDeltaKeySize));
  KVHAUL_ASSIGN_OR_RETURN(state.columns, config.Size(keys::kDeltaValueSize));
  KVHAUL_ASSIGN_OR_RETURN(const int key_heads,
                          ReadDivisor(config, keys::kDeltaKeyHeads, keys::kDeltaValueHeads));
  state.conv = {{"conv_q", key_heads, state.rows},
                {"conv_k", key_heads, state.rows},
                {"conv_v", state.heads, state.columns}};
  return state;
}

}  // namespace

absl::StatusOr<Groups> ReadAttention(const Config& config, const LayerKinds& layers) {
  if (layers.full.empty() && layers.window.empty()) return Groups{};
  KVHAUL_ASSIGN_OR_RETURN(const bool may_be_latent, config.Flag("use_mla", true));
  if (!may_be_latent) return ReadKeysAndValues(config, layers);
  if (config.Find(keys::kLatentSize)) return ReadLatent(config, layers);
  if (const auto sign = config.FindOn("qk_rope_head_dim q_lora_rank index_head_dim index_topk")) {
    return sign->Refuse("can be derived only as MLA, but ", keys::kLatentSize, " is missing");
  }
  return ReadKeysAndValues(config, layers);
}

absl::StatusOr<Model::Recurrent> ReadRecurrent(const Config& config) {
  const bool delta_net = config.Find(keys::kDeltaKernel) || config.Find(keys::kDeltaKeySize);
  KVHAUL_ASSIGN_OR_RETURN(Model::Recurrent state,
                          delta_net ? ReadDeltaNet(config) : ReadMamba(config));
  KVHAUL_ASSIGN_OR_RETURN(const Config kernel,
                          config.Get(delta_net ? keys::kDeltaKernel : keys::kMambaKernel));
  KVHAUL_ASSIGN_OR_RETURN(const int width, kernel.AsInt(2, kMaxConfigSize));
  state.conv_steps = width - 1;
  return state;
}

}  // namespace kvhaul::engine
