#include "engine/layout/attention_fields.h"

#include "base/status_macros.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

constexpr int kFp4Block = 16;   // FP4 values that share a scale byte.
constexpr int kFp8Block = 128;  // FP8 values of sparse MLA that share an fp32 scale.

Field Row(std::string name, DType dtype, int64_t channels) {
  return {.name = std::move(name), .dtype = dtype, .axes = {{"channel", channels}}};
}

Field Heads(std::string name, DType dtype, const Axis& heads, int64_t channels) {
  return {.name = std::move(name), .dtype = dtype, .axes = {heads, {"channel", channels}}};
}

// FP4 packs two values in a byte, and keeps its scales in a second tensor of the same format.
absl::StatusOr<std::vector<Tensor>> WithScalesIfFp4(Tensor data) {
  if (data.front().dtype != DType::kFp4x2) return std::vector<Tensor>{std::move(data)};
  Tensor scales;
  for (Field& field : data) {
    const int64_t values = field.axes.back().total;
    if (values % kFp4Block != 0) {
      return Invalid("FP4 needs a multiple of ", kFp4Block, " channels, but ", field.name, " has ",
                     values);
    }
    Field& scale = scales.emplace_back(field);
    scale.name += "_scale";
    scale.dtype = DType::kUint8;
    scale.axes.back() = {"block", values / kFp4Block};
    field.axes.back() = {"channel", values / 2};
  }
  return std::vector<Tensor>{std::move(data), std::move(scales)};
}

absl::StatusOr<std::vector<Tensor>> LatentTensors(const Model::Attention& attention, DType dtype) {
  const int64_t latent = attention.latent_size;
  const int64_t rope = attention.rope_size;
  if (!attention.sparse || dtype != DType::kFp8E4m3) {
    return WithScalesIfFp4({Row("latent", dtype, latent + rope)});
  }
  if (latent % kFp8Block != 0) {
    return Invalid("sparse MLA in FP8 needs a latent of a multiple of ", kFp8Block, ", not ",
                   latent);
  }
  // The FP8 latent, its fp32 scales and the bf16 rotary part always travel together.
  return std::vector<Tensor>{
      {Row("latent", DType::kUint8, latent + latent / kFp8Block * 4 + rope * 2)}};
}

std::vector<Tensor> IndexTensors(int64_t size) {
  return {{Row("index_key", DType::kFp8E4m3, size),
           Row("index_scale", DType::kFp32, (size + kFp8Block - 1) / kFp8Block)}};
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> AttentionTensors(const Model::Attention& attention,
                                                     DType kv_dtype, DType model_dtype,
                                                     const Sharding& sharding) {
  const bool by_head = attention.key_size != 0 || attention.value_size != 0;
  if (by_head + (attention.latent_size != 0) + (attention.index_size != 0) != 1) {
    return Invalid("set key_size and value_size, or latent_size, or index_size");
  }
  if (std::min({attention.key_size, attention.value_size, attention.label_size,
                attention.latent_size, attention.rope_size, attention.index_size}) < 0) {
    return Invalid("a size is negative");
  }
  if (attention.index_size != 0) return IndexTensors(attention.index_size);
  if (attention.latent_size != 0) return LatentTensors(attention, kv_dtype);

  KVHAUL_ASSIGN_OR_RETURN(const Axis heads, sharding.AttentionHeads(attention.heads));
  KVHAUL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors,
                          WithScalesIfFp4({Heads("key", kv_dtype, heads, attention.key_size),
                                           Heads("value", kv_dtype, heads, attention.value_size)}));
  if (attention.label_size != 0) {
    const DType dtype = kv_dtype == DType::kFp4x2 ? model_dtype : kv_dtype;
    tensors.push_back({Heads("label", dtype, heads, attention.label_size)});
  }
  return tensors;
}

}  // namespace kvhaul::engine
