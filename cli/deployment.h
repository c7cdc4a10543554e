#ifndef KVHAUL_CLI_DEPLOYMENT_H_
#define KVHAUL_CLI_DEPLOYMENT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flag.h"
#include "cli/side.h"
#include "kvhaul/layout.h"
#include "kvhaul/model.h"

namespace kvhaul::cli {

inline constexpr int64_t kDefaultTokens = 8192;
inline constexpr int64_t kMaxTokens = int64_t{1} << 24;  // The SDK's limit on a request.

enum class Role : uint8_t { kPrefill, kDecode };

inline std::string_view RoleName(Role role) {
  return role == Role::kPrefill ? "prefill" : "decode";
}

// What each rank's pool holds.
struct PoolSize {
  std::map<std::string, int64_t> pages;  // By attention group.
  int64_t state_slots = 1;
};

// A model, and the two instances that serve it.
struct Deployment {
  // --model and --kv-dtype, and those with --prefill and --decode.
  std::vector<Flag> ModelFlags();
  std::vector<Flag> Flags();

  const Side& side(Role role) const { return role == Role::kPrefill ? prefill : decode; }
  // The layout of each rank of a side.
  Result<std::vector<Layout>> Layouts(Role role, const PoolSize& size = {}) const;
  // The whole model on one rank, in the prefill side's page size and format.
  Result<Layout> Unsharded() const;

  Model model;  // Has no layers until it is set.
  std::optional<DType> kv_dtype;
  Side prefill;
  Side decode;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_DEPLOYMENT_H_
