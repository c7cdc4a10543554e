// Node agents and their clients ask only for keys that they have seen stored. They go by these
// names, so that they are not kept waiting for a key that has gone since.

#ifndef KVHAUL_CLI_STORE_TOOL_NAME_H_
#define KVHAUL_CLI_STORE_TOOL_NAME_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"

namespace kvhaul::cli {

inline constexpr std::string_view kToolPrefix = "kvhaul/";

inline std::string NewToolName(std::string_view role) {
  return absl::StrCat(kToolPrefix, role, "-", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())));
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_TOOL_NAME_H_
