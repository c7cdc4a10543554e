#ifndef KVHAUL_ENGINE_MODEL_TELLTALES_H_
#define KVHAUL_ENGINE_MODEL_TELLTALES_H_

#include "absl/status/status.h"
#include "engine/model/config.h"

namespace kvhaul::engine {

// Refuses a config with a key that speaks of a cache which we do not derive. Such a config
// usually has the keys of plain attention too, and would pass for it.
absl::Status RefuseTelltales(const Config& config);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_MODEL_TELLTALES_H_
