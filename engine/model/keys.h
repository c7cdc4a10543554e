// The keys that give a cache its shape, each with its spellings, the usual one first.

#ifndef KVHAUL_ENGINE_MODEL_KEYS_H_
#define KVHAUL_ENGINE_MODEL_KEYS_H_

#include "engine/model/config.h"

namespace kvhaul::engine::keys {

inline constexpr Key kTextConfig =
    "text_config llm_config language_config thinker_config.text_config";
inline constexpr Key kLayers = "num_hidden_layers n_layer n_layers num_layers";
inline constexpr Key kDType = "dtype torch_dtype";

// Attention.
inline constexpr Key kHiddenSize = "hidden_size n_embd n_embed d_model";
inline constexpr Key kQueryHeads = "num_attention_heads n_head n_heads attention_heads";
inline constexpr Key kKvHeads =
    "num_key_value_heads num_kv_heads n_kv_heads n_head_kv num_query_groups num_attention_groups "
    "multi_query_group_num attn_config.kv_n_heads";
inline constexpr Key kKeySize = "head_dim attention_head_dim kv_channels";
inline constexpr Key kValueSize = "v_head_dim";
inline constexpr Key kSharedLayers = "num_kv_shared_layers";

// Where full and windowed layers differ.
inline constexpr Key kFullKvHeads = "num_global_key_value_heads";
inline constexpr Key kFullKeySize = "global_head_dim";
inline constexpr Key kWindowKvHeads = "swa_num_key_value_heads";
inline constexpr Key kWindowKeySize = "swa_head_dim";
inline constexpr Key kWindowValueSize = "swa_v_head_dim";

// Windows. A chunk's live tokens lie within the last chunk's worth, so it is a window too.
inline constexpr Key kWindow = "sliding_window sliding_window_size attention_chunk_size";
inline constexpr Key kUseWindow = "use_sliding_window";
inline constexpr Key kWindowPeriod =
    "sliding_window_pattern _sliding_window_pattern global_attn_every_n_layers "
    "global_attention_every_n_layers";
inline constexpr Key kFirstWindowLayer = "max_window_layers";

// MLA.
inline constexpr Key kLatentSize = "kv_lora_rank";
inline constexpr Key kRopeSize = "qk_rope_head_dim";
inline constexpr Key kIndexSize = "index_head_dim";

// Mamba-2.
inline constexpr Key kMambaHeads = "mamba_num_heads mamba_n_heads num_heads";
inline constexpr Key kMambaHeadSize = "mamba_head_dim mamba_d_head";
inline constexpr Key kMambaGroups = "n_groups mamba_n_groups mamba_num_groups";
inline constexpr Key kMambaStateSize = "ssm_state_size mamba_d_state mamba_state_dim state_size";
inline constexpr Key kMambaKernel = "conv_kernel mamba_d_conv";
inline constexpr Key kSsmDType = "mamba_ssm_cache_dtype mamba_ssm_dtype";

// Gated DeltaNet.
inline constexpr Key kDeltaKeyHeads = "linear_num_key_heads";
inline constexpr Key kDeltaKeySize = "linear_key_head_dim";
inline constexpr Key kDeltaValueHeads = "linear_num_value_heads";
inline constexpr Key kDeltaValueSize = "linear_value_head_dim";
inline constexpr Key kDeltaKernel = "linear_conv_kernel_dim";

}  // namespace kvhaul::engine::keys

#endif  // KVHAUL_ENGINE_MODEL_KEYS_H_
