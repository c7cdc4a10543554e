// Text for people: error messages, sizes and tables.

#ifndef KVHAUL_CLI_TEXT_H_
#define KVHAUL_CLI_TEXT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

template <typename... Parts>
Status Error(Code code, const Parts&... parts) {
  return {code, absl::StrCat(parts...)};
}

template <typename... Parts>
Status Invalid(const Parts&... parts) {
  return Error(Code::kInvalidArgument, parts...);
}

// The same error, with what it concerns in front.
template <typename... Parts>
Status Within(const Status& status, const Parts&... context) {
  if (status.ok()) return status;
  return Error(status.code(), context..., ": ", status.message());
}

// What errno says of the call that just failed.
Status SystemError(Code code, std::string_view action);

// Users' text in quotes, with control characters escaped.
std::string Quoted(std::string_view text);

// "256 B" or "1.50 GiB".
std::string Bytes(double bytes);

// "850 us", "12.5 ms" or "3.10 s".
std::string Seconds(double seconds);

// Rising numbers as "0-3,8", or as "1,5,..,29" where the step is even.
std::string Ranges(std::span<const int> numbers);

// Rows in left-aligned columns.
using Row = std::vector<std::string>;
std::string Table(std::span<const Row> rows);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_TEXT_H_
