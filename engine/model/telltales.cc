#include "engine/model/telltales.h"

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "base/status_macros.h"
#include "engine/model/keys.h"

namespace kvhaul::engine {
namespace {

struct Telltale {
  Key patterns;  // As in a shell, so that they also catch architectures yet to come.
  std::string_view meaning;
};

constexpr Telltale kTelltales[] = {
    {"is_encoder_decoder add_cross_attention cross_attention_layers cross_layer_interval "
     "encoder_hidden_size",
     "cross attention"},
    {"type_vocab_size is_encoder", "an encoder"},
    {"mem_len prompt_length", "cached rows that belong to no token of the request"},
    {"*compress_rat* *compression* index_kpool", "compressed attention"},
    {"sparse_attention* sparse_config indexer_*_dim index_block_size", "this sparse attention"},
    {"block_configs attention_other_setting *heads_list", "a shape for each layer"},
    {"*kv_shar* *kv_source* *kv_reuse* *share_kv* use_cla *yoco*", "this sharing between layers"},
    {"*loop* *_cycles total_ut_steps zero_expert_num", "several caches for one layer"},
    {"mamba_dt_rank *mamba_heads *recurren* *lru_* *rwkv* attention_hidden_size linear_attn* "
     "linear_head_dim *kda_* *lightning* ssm_cfg *d_state *state_size "
     "mb_per_layer",
     "a recurrent state other than Mamba-2 or Gated DeltaNet"},
    {"conv_L_cache *conv_kernel* *d_conv ple_layer_ids", "this convolution state"},
    {"*window* *local_attention* *local_attn*", "this kind of window"},
    {"*attention_layers *attn_layer* *attn_idx* *attention_types *block_types mixer_types "
     "layer_group_size",
     "this way to give the kinds of layer"},
    {"*kv*head* *head*kv* *key_value_head* *head_dim* *head_size* *size_per_head *kv_lora_rank*",
     "this size of the cache"},
};

// Keys that match a pattern above, but are read, or have no bearing on the cache.
constexpr Key kExplained[] = {
    keys::kKvHeads,
    keys::kKeySize,
    keys::kValueSize,
    keys::kSharedLayers,
    keys::kFullKvHeads,
    keys::kFullKeySize,
    keys::kWindowKvHeads,
    keys::kWindowKeySize,
    keys::kWindowValueSize,
    keys::kWindow,
    keys::kUseWindow,
    keys::kWindowPeriod,
    keys::kFirstWindowLayer,
    keys::kLatentSize,
    keys::kRopeSize,
    keys::kIndexSize,
    keys::kMambaHeadSize,
    keys::kMambaStateSize,
    keys::kMambaKernel,
    keys::kDeltaKeySize,
    keys::kDeltaValueSize,
    keys::kDeltaKernel,
    "attn_layer_indices qk_head_dim qk_nope_head_dim mtp_*",
};

bool Matches(Key patterns, const std::string& name) {
  return std::ranges::any_of(SpellingsOf(patterns), [&](std::string_view pattern) {
    return fnmatch(std::string(pattern).c_str(), name.c_str(), 0) == 0;
  });
}

absl::Status CheckMembers(const Config& object, std::string_view prefix) {
  KVHAUL_ASSIGN_OR_RETURN(const auto members, object.AsObject());
  for (const auto& [member, value] : members) {
    const std::string name = absl::StrCat(prefix, member);
    const auto explains = [&](Key key) { return Matches(key, name); };
    if (!value.IsOn() || std::ranges::any_of(kExplained, explains)) continue;
    for (const auto& [patterns, meaning] : kTelltales) {
      if (Matches(patterns, name)) {
        return value.Refuse("no cache can be derived for ", meaning, "; build a Layout by hand");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseTelltales(const Config& config) {
  KVHAUL_RETURN_IF_ERROR(CheckMembers(config, ""));
  const auto attention = config.Find("attn_config");
  return attention ? CheckMembers(*attention, "attn_config.") : absl::OkStatus();
}

}  // namespace kvhaul::engine
