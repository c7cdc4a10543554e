// Layouts come from users and from peers. Code that is given a valid one needs no further check
// for range or overflow.

#ifndef KVHAUL_ENGINE_LAYOUT_VALIDATE_H_
#define KVHAUL_ENGINE_LAYOUT_VALIDATE_H_

#include "absl/status/status.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

absl::Status ValidateLayout(const Layout& layout);

// Parts of the above, for use before strides are computed.
absl::Status ValidatePaging(const Group& group);
absl::Status ValidateTokenShard(const TokenShard& shard, int tokens_per_slot);
absl::Status ValidateShape(const Field& field);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_VALIDATE_H_
