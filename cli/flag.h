// Flags, and the parsers of their values.

#ifndef KVHAUL_CLI_FLAG_H_
#define KVHAUL_CLI_FLAG_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "cli/text.h"
#include "kvhaul/status.h"
#include "kvhaul/transfer.h"

namespace kvhaul::cli {

struct Flag {
  std::string name;   // "--tokens", or "FILE" for an argument that has no flag.
  std::string value;  // What the help calls its value: "N". A switch has none.
  std::string help;
  std::function<Status(std::string_view)> set;
  bool required = false;
};

// A Flag::set that stores what `parse` makes of the value.
template <typename T, typename Parser>
auto Into(T* target, Parser parse) {
  return [target, parse = std::move(parse)](std::string_view text) -> Status {
    KVHAUL_ASSIGN_OR_RETURN(*target, parse(text));
    return {};
  };
}

Result<std::string> ParseText(std::string_view text);

// "500ms" or "30s", from 1 ms to a day.
Result<std::chrono::milliseconds> ParseTime(std::string_view text);

// "512MiB", "1.5GiB" or "4GB", up to 64 TiB.
Result<int64_t> ParseSize(std::string_view text);

// The token in a file: one line of printable ASCII, without the space around it.
Result<std::string> ReadTokenFile(std::string_view path);

Result<Path> ParsePath(std::string_view text);

// A parser of whole numbers from 1 to `limit`.
std::function<Result<int64_t>(std::string_view)> CountUpTo(int64_t limit);

// A parser of names.
template <typename T>
auto OneOf(std::vector<std::pair<std::string_view, T>> choices) {
  return [choices = std::move(choices)](std::string_view text) -> Result<T> {
    std::vector<std::string_view> names;
    for (const auto& [name, value] : choices) {
      if (name == text) return value;
      names.push_back(name);
    }
    return Invalid(Quoted(text), " is not one of ", absl::StrJoin(names, ", "));
  };
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_FLAG_H_
