// What each kind of attention stores for a token.

#ifndef KVHAUL_ENGINE_LAYOUT_ATTENTION_FIELDS_H_
#define KVHAUL_ENGINE_LAYOUT_ATTENTION_FIELDS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/layout/sharding.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

// Fields that a format arranges together, as the parts along its K axis. They have no strides yet.
using Tensor = std::vector<Field>;

absl::StatusOr<std::vector<Tensor>> AttentionTensors(const Model::Attention& attention,
                                                     DType kv_dtype, DType model_dtype,
                                                     const Sharding& sharding);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_ATTENTION_FIELDS_H_
