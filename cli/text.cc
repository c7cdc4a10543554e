#include "cli/text.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace kvhaul::cli {
namespace {

std::string ThreeDigits(double value, std::string_view unit) {
  const int decimals = static_cast<int>(value < 100) + static_cast<int>(value < 10);
  return absl::StrFormat("%.*f %s", decimals, value, unit);
}

size_t Width(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Status SystemError(Code code, std::string_view action) {
  return Error(code, action, ": ", std::generic_category().message(errno));
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string Bytes(double bytes) {
  if (bytes < 1024) return absl::StrFormat("%.0f B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return ThreeDigits(bytes, unit);
  }
  return ThreeDigits(bytes / 1024, "TiB");
}

std::string Seconds(double seconds) {
  if (seconds < 1e-3) return ThreeDigits(seconds * 1e6, "us");
  return seconds < 1 ? ThreeDigits(seconds * 1e3, "ms") : ThreeDigits(seconds, "s");
}

std::string Ranges(std::span<const int> numbers) {
  std::string text;
  while (!numbers.empty()) {
    const int step = numbers.size() > 1 ? numbers[1] - numbers[0] : 1;
    size_t length = 1;
    while (length < numbers.size() && numbers[length] - numbers[length - 1] == step) ++length;
    absl::StrAppend(&text, text.empty() ? "" : ",", numbers[0]);
    if (step == 1 && length > 1) {
      absl::StrAppend(&text, "-", numbers[length - 1]);
    } else if (length > 4) {
      absl::StrAppend(&text, ",", numbers[1], ",..,", numbers[length - 1]);
    } else {
      length = 1;
    }
    numbers = numbers.subspan(length);
  }
  return text.empty() ? "-" : text;
}

std::string Table(std::span<const Row> rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] > 0) line.append(row[i]).append(widths[i] - Width(row[i]) + 2, ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace kvhaul::cli
