#include "cli/flag_file.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace kvhaul::cli {
namespace {

constexpr size_t kMaxBytes = 64 << 10;

Status SetFlag(std::string_view line, const std::vector<Flag>& flags,
               std::set<std::string>& given) {
  const std::string_view name = line.substr(0, line.find_first_of("= \t"));
  const auto flag = std::ranges::find(flags, name, &Flag::name);
  if (flag == flags.end())
    return Invalid(Quoted(name), " is not a flag that a file can give; a line is --flag=value");
  if (!given.insert(flag->name).second) return Invalid(name, " is given twice");
  const std::string_view rest = absl::StripLeadingAsciiWhitespace(line.substr(name.size()));
  return Within(flag->set(absl::StripLeadingAsciiWhitespace(absl::StripPrefix(rest, "="))), name);
}

Status ReadFlagFile(std::string_view path, const std::vector<Flag>& flags) {
  std::ifstream file{std::string(path)};
  std::string text(kMaxBytes + 1, 0);
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file && !file.eof()) return SystemError(Code::kInvalidArgument, Quoted(path));
  if (text.size() > kMaxBytes || absl::StrContains(text, '\0')) {
    return Invalid(Quoted(path), " is not UTF-8 text of up to ", Bytes(kMaxBytes));
  }
  std::set<std::string> given;
  int number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, kByteOrderMark), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    KVHAUL_RETURN_IF_ERROR(Within(SetFlag(line, flags, given), Quoted(path), ", line ", number));
  }
  return {};
}

}  // namespace

std::vector<Flag> WithFlagFile(std::vector<Flag> flags) {
  // Flags are set in their order.
  Flag file = {"--flagfile", "FILE", "More flags, as --flag=value on each line",
               [flags](std::string_view path) { return ReadFlagFile(path, flags); }};
  flags.insert(flags.begin(), std::move(file));
  return flags;
}

}  // namespace kvhaul::cli
