// Which path and wire carry a piece, and why.

#ifndef KVHAUL_ENGINE_PROTOCOL_PATHS_H_
#define KVHAUL_ENGINE_PROTOCOL_PATHS_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "engine/protocol/link.h"
#include "kvhaul/transfer.h"

namespace kvhaul::engine {

std::string_view NameOf(Wire wire);
bool IsStagingWire(int wire);
bool CanCarry(Wire wire, Memory memory);

// As much of a pool's access as the peer on this link asks for and could use.
wire::Access AccessFor(const wire::Access& all, const Link& link);
inline bool GivesAccess(const wire::Access& access) {
  return !access.sharing().empty() || !access.keys().empty();
}

struct Circumstances {
  Path forced = Path::kAuto;
  Medium medium;
  bool same_machine = false;
  Memory from = Memory::kHost;
  Memory to = Memory::kHost;
  const MappedPool* mapped = nullptr;
  std::string_view why_not_mapped;
  std::string_view why_no_keys;  // Empty if both pools are registered for RDMA.
};

struct Choice {
  Path path = Path::kStaged;
  Wire wire = Wire::kTcp;
  std::string reason;
  bool fell_back = false;

  bool operator==(const Choice&) const = default;
};

// Fails only if the forced path is not available. `run_bytes` gives the piece's mean run length.
absl::StatusOr<Choice> ChoosePath(const Circumstances& given,
                                  absl::FunctionRef<int64_t()> run_bytes);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_PATHS_H_
