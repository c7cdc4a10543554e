#ifndef KVHAUL_CLI_JSON_H_
#define KVHAUL_CLI_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace kvhaul::cli {

using Json = nlohmann::ordered_json;

// One line, with its newline. Bytes that are not UTF-8, as a file name may have, become U+FFFD.
inline std::string JsonLine(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_JSON_H_
