// The shape of each kind of cache.

#ifndef KVHAUL_ENGINE_MODEL_SHAPES_H_
#define KVHAUL_ENGINE_MODEL_SHAPES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/config.h"
#include "engine/model/layer_kinds.h"
#include "kvhaul/model.h"

namespace kvhaul::engine {

// Those of the groups "full", "window" and "index" that have layers.
absl::StatusOr<std::vector<Model::Attention>> ReadAttention(const Config& config,
                                                            const LayerKinds& layers);

// All but the layers and the type.
absl::StatusOr<Model::Recurrent> ReadRecurrent(const Config& config);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_MODEL_SHAPES_H_
