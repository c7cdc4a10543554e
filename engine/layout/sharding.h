// Which layers, heads and tokens a rank holds.

#ifndef KVHAUL_ENGINE_LAYOUT_SHARDING_H_
#define KVHAUL_ENGINE_LAYOUT_SHARDING_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

class Sharding {
 public:
  static absl::StatusOr<Sharding> Of(int model_layers, const LayoutOptions& options);

  bool last_stage() const { return last_stage_; }
  TokenShard tokens() const { return tokens_; }

  // Those of `layers` that lie on this rank's stage.
  absl::StatusOr<std::vector<int>> Layers(std::vector<int> layers) const;

  // This rank's part of the heads of attention, which context-parallel neighbours share.
  absl::StatusOr<Axis> AttentionHeads(int heads) const;

  // This rank's part of a state axis made of `heads` runs of `head_size`.
  absl::StatusOr<Axis> StateHeads(std::string name, int heads, int head_size = 1) const;

 private:
  int model_layers_ = 0;
  int first_layer_ = 0;
  int end_layer_ = 0;
  bool last_stage_ = false;
  int tp_ = 1;
  int tp_rank_ = 0;
  TokenShard tokens_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_SHARDING_H_
