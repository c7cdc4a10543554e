#include "engine/layout/sharding.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

absl::Status CheckRanks(const LayoutOptions& options) {
  if (std::min({options.tp, options.pp, options.cp, options.cp_interleave}) < 1) {
    return Invalid("tp, pp, cp and cp_interleave must be at least 1, but are ", options.tp, ", ",
                   options.pp, ", ", options.cp, " and ", options.cp_interleave);
  }
  const int64_t ranks = int64_t{options.tp} * options.pp;
  if (ranks > kMaxRanks) {
    return Invalid("tp * pp is ", ranks, " ranks, past the limit of ", kMaxRanks);
  }
  if (options.rank < 0 || options.rank >= ranks) {
    return Invalid("rank ", options.rank, " is not among the ", ranks, " ranks of tp * pp");
  }
  if (options.tp % options.cp != 0) {
    return Invalid("cp=", options.cp, " does not divide tp=", options.tp,
                   ": context-parallel ranks are among the TP ranks");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> StageSizes(int layers, const LayoutOptions& options) {
  if (options.pp > layers) {
    return Invalid("pp=", options.pp, " is more stages than the model's ", layers, " layers");
  }
  std::vector<int> sizes = options.stage_layers;
  if (sizes.empty()) {
    for (int stage = 0; stage < options.pp; ++stage) {
      sizes.push_back(layers / options.pp + (stage < layers % options.pp ? 1 : 0));
    }
  }
  if (std::ssize(sizes) != options.pp || std::ranges::min(sizes) < 1 ||
      std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != layers) {
    return Invalid("stage_layers [", absl::StrJoin(sizes, ", "), "] does not split ", layers,
                   " layers over pp=", options.pp, " stages");
  }
  return sizes;
}

// With fewer heads than ranks, neighbouring ranks hold the same head.
absl::StatusOr<Axis> SplitHeads(std::string name, int64_t heads, int64_t head_size, int ways,
                                int way, std::string_view ways_name) {
  if (heads < 1) return Invalid("there must be at least 1 head, not ", heads);
  if (heads % ways != 0 && ways % heads != 0) {
    return Invalid(ways_name, "=", ways, " does not fit ", heads,
                   " heads: one must be a multiple of the other");
  }
  return Axis{.name = std::move(name),
              .total = heads * head_size,
              .begin = way * heads / ways * head_size,
              .size = std::max<int64_t>(heads / ways, 1) * head_size};
}

}  // namespace

absl::StatusOr<Sharding> Sharding::Of(int model_layers, const LayoutOptions& options) {
  if (model_layers < 1 || model_layers > kMaxLayers) {
    return Invalid("a model has 1 to ", kMaxLayers, " layers, not ", model_layers);
  }
  KVHAUL_RETURN_IF_ERROR(CheckRanks(options));
  KVHAUL_ASSIGN_OR_RETURN(const std::vector<int> sizes, StageSizes(model_layers, options));
  const int stage = options.rank / options.tp;
  Sharding sharding;
  sharding.model_layers_ = model_layers;
  sharding.first_layer_ = std::accumulate(sizes.begin(), sizes.begin() + stage, 0);
  sharding.end_layer_ = sharding.first_layer_ + sizes[stage];
  sharding.last_stage_ = stage == options.pp - 1;
  sharding.tp_ = options.tp;
  sharding.tp_rank_ = options.rank % options.tp;
  if (options.cp > 1) {
    sharding.tokens_ = {options.cp, sharding.tp_rank_ % options.cp, options.cp_interleave};
  }
  return sharding;
}

absl::StatusOr<std::vector<int>> Sharding::Layers(std::vector<int> layers) const {
  for (const int layer : layers) {
    if (layer < 0 || layer >= model_layers_) {
      return Invalid("layer ", layer, " is not among the model's ", model_layers_);
    }
  }
  std::erase_if(layers, [&](int layer) { return layer < first_layer_ || layer >= end_layer_; });
  std::ranges::sort(layers);
  return layers;
}

absl::StatusOr<Axis> Sharding::AttentionHeads(int heads) const {
  const int cp = tokens_.ranks;
  return SplitHeads("head", heads, 1, tp_ / cp, tp_rank_ / cp, cp == 1 ? "tp" : "tp/cp");
}

absl::StatusOr<Axis> Sharding::StateHeads(std::string name, int heads, int head_size) const {
  return SplitHeads(std::move(name), heads, head_size, tp_, tp_rank_, "tp");
}

}  // namespace kvhaul::engine
