#include "cli/flag.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace kvhaul::cli {

Result<std::string> ParseText(std::string_view text) {
  if (text.empty()) return Invalid("the value is empty");
  return std::string(text);
}

Result<std::chrono::milliseconds> ParseTime(std::string_view text) {
  absl::Duration time;
  if (!absl::ParseDuration(text, &time) || time < absl::Milliseconds(1) || time > absl::Hours(24)) {
    return Invalid(Quoted(text), " is not a time from 1ms to 24h, with a unit as in 500ms or 30s");
  }
  return absl::ToChronoMilliseconds(time);
}

Result<int64_t> ParseSize(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {"kB", 1e3}, {"KB", 1e3},
      {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},    {"B", 1},        {"", 1}};
  const auto& [suffix, unit] =
      *std::ranges::find_if(kUnits, [&](const auto& entry) { return text.ends_with(entry.first); });
  double count = 0;
  if (absl::SimpleAtod(absl::StripSuffix(text, suffix), &count) && count * unit >= 1 &&
      count * unit <= 0x1p46) {
    return static_cast<int64_t>(count * unit);
  }
  return Invalid(Quoted(text), " is not a size from 1B to 64TiB, with a unit as in 512MiB or 4GB");
}

Result<std::string> ReadTokenFile(std::string_view path) {
  constexpr size_t kMaxBytes = 1024;
  std::ifstream file{std::string(path)};
  std::string text(2 * kMaxBytes, 0);
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file && !file.eof()) return SystemError(Code::kInvalidArgument, Quoted(path));
  const std::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, kByteOrderMark));
  if (!file.eof() || token.empty() || token.size() > kMaxBytes ||
      !std::ranges::all_of(token, absl::ascii_isprint)) {
    return Invalid(Quoted(path), " must hold one line of 1 to ", kMaxBytes,
                   " printable ASCII characters");
  }
  return std::string(token);
}

Result<Path> ParsePath(std::string_view text) {
  return OneOf<Path>({{"auto", Path::kAuto},
                      {"mapped", Path::kMapped},
                      {"direct", Path::kDirect},
                      {"staged", Path::kStaged},
                      {"nccl", Path::kNccl}})(text);
}

std::function<Result<int64_t>(std::string_view)> CountUpTo(int64_t limit) {
  return [limit](std::string_view text) -> Result<int64_t> {
    int64_t count = 0;
    if (!absl::SimpleAtoi(text, &count) || count < 1 || count > limit) {
      return Invalid(Quoted(text), " is not a whole number from 1 to ", limit);
    }
    return count;
  };
}

}  // namespace kvhaul::cli
