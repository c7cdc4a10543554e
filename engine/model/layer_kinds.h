#ifndef KVHAUL_ENGINE_MODEL_LAYER_KINDS_H_
#define KVHAUL_ENGINE_MODEL_LAYER_KINDS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/config.h"

namespace kvhaul::engine {

// Which layers own which kind of cache. A layer may be in `state` and in `full` at once.
struct LayerKinds {
  int count = 0;
  std::vector<int> full;
  std::vector<int> window;
  std::vector<int> state;
  std::vector<int> index;  // Those of `full` that own an index, if the attention is sparse.
  std::string source;      // The key that the kinds came from, for errors.
};

absl::StatusOr<LayerKinds> ReadLayerKinds(const Config& config);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_MODEL_LAYER_KINDS_H_
