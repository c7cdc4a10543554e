#include "cli/bench/trace.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "cli/json.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr int64_t kMaxLineBytes = 1 << 20;
constexpr std::string_view kFormat = "; a trace is UTF-8 text with one JSON object on each line";

Result<Json> ParseObject(std::string_view line) {
  try {
    Json json = Json::parse(line);
    if (json.is_object()) return json;
    return Invalid("a JSON ", json.type_name(), kFormat);
  } catch (const Json::parse_error& error) {
    const size_t start = error.byte - std::min<size_t>(error.byte, 16);
    return Invalid("invalid JSON near ", Quoted(line.substr(start, 24)), kFormat);
  } catch (const Json::out_of_range&) {
    return Invalid("a number is too large");
  }
}

Result<int64_t> InputLength(std::string_view line) {
  KVHAUL_ASSIGN_OR_RETURN(const Json request, ParseObject(line));
  const auto value = request.find("input_length");
  if (value == request.end()) return Invalid("input_length is missing");
  // Data frames write 6758 as 6758.0.
  const double length = value->is_number() ? value->get<double>() : 0;
  if (length < 1 || length > 0x1p53 || length != std::floor(length)) {
    return Invalid("input_length must be a positive whole number, not ",
                   value->is_primitive() ? value->dump() : absl::StrCat("an ", value->type_name()));
  }
  return static_cast<int64_t>(length);
}

}  // namespace

Result<std::vector<int64_t>> ReadTrace(std::istream& trace, int64_t limit) {
  std::vector<int64_t> lengths;
  std::vector<char> buffer(kMaxLineBytes + 1);
  for (int64_t number = 1; std::cmp_less(lengths.size(), limit) && !trace.eof(); ++number) {
    trace.getline(buffer.data(), std::ssize(buffer));
    if (trace.bad()) return SystemError(Code::kInvalidArgument, "cannot be read");
    if (trace.fail() && !trace.eof()) {
      return Invalid("line ", number, " is longer than ", Bytes(kMaxLineBytes));
    }
    const std::string_view read(buffer.data(), trace.gcount() - (trace.eof() ? 0 : 1));
    const std::string_view line =
        absl::StripAsciiWhitespace(absl::StripPrefix(read, kByteOrderMark));
    if (line.empty()) continue;
    const Result<int64_t> length = InputLength(line);
    if (!length.ok()) return Within(length.status(), "line ", number);
    lengths.push_back(*length);
  }
  if (lengths.empty()) return Invalid("holds no requests");
  return lengths;
}

}  // namespace kvhaul::cli
