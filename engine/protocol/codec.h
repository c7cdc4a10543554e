// Between the engine's values and their messages.

#ifndef KVHAUL_ENGINE_PROTOCOL_CODEC_H_
#define KVHAUL_ENGINE_PROTOCOL_CODEC_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/layout/placement.h"
#include "engine/protocol/messages.pb.h"
#include "engine/route/route.h"
#include "engine/status.h"
#include "kvhaul/layout.h"

namespace kvhaul::engine {

// For a message that no correct peer sends. It ends the link.
template <typename... Parts>
absl::Status Violation(const Parts&... parts) {
  return absl::InternalError(absl::StrCat("protocol violation: ", parts...));
}

void Encode(const absl::Status& error, wire::Error& out);
absl::Status Decode(const wire::Error& error);  // Never OK.

void Encode(const Layout& layout, wire::Layout& out);
absl::StatusOr<std::shared_ptr<const Layout>> Decode(const wire::Layout& message);

void Encode(const Route& route, wire::Route& out);
Route Decode(const wire::Route& message);  // BoundRoute::Bind checks it.

void Encode(const Placement& placement, wire::Placement& out);
absl::StatusOr<std::shared_ptr<const Placement>> Decode(const wire::Placement& message,
                                                        const Layout& layout, int64_t tokens);

void Encode(const Span& span, wire::Pull::Span& out);
Span Decode(const wire::Pull::Span& message);  // RouteEnd::Contains checks it.

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_CODEC_H_
