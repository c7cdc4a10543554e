#ifndef KVHAUL_ENGINE_MODEL_DERIVE_H_
#define KVHAUL_ENGINE_MODEL_DERIVE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "kvhaul/model.h"

namespace kvhaul::engine {

// What a model caches, from the keys of its config.json and never from its model_type.
absl::StatusOr<Model> DeriveModel(std::string_view json);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_MODEL_DERIVE_H_
