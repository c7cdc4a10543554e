#include "cli/side.h"

#include <functional>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "cli/flag.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr int kMaxRanks = 1024;

using Setter = std::function<Status(std::string_view)>;

Result<Setter> SetterOf(std::string_view key, Side* side) {
  const auto ranks = CountUpTo(kMaxRanks);
  const auto tokens = CountUpTo(std::numeric_limits<int>::max());
  const auto memory = OneOf<Memory>({{MemoryName(Memory::kHost), Memory::kHost},
                                     {MemoryName(Memory::kPinned), Memory::kPinned},
                                     {MemoryName(Memory::kDevice), Memory::kDevice}});
  return OneOf<Setter>({{"tp", Into(&side->tp, ranks)},
                        {"pp", Into(&side->pp, ranks)},
                        {"cp", Into(&side->cp, ranks)},
                        {"interleave", Into(&side->interleave, tokens)},
                        {"page", Into(&side->page, tokens)},
                        {"format", Into(&side->format, ParseText)},
                        {"memory", Into(&side->memory, memory)}})(key);
}

}  // namespace

Result<Side> Side::Parse(std::string_view text) {
  Side side;
  std::set<std::string_view> given;
  for (std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) return Invalid(Quoted(item), " is not key=value");
    const std::string_view key = absl::StripAsciiWhitespace(item.substr(0, equals));
    KVHAUL_ASSIGN_OR_RETURN(const Setter set, SetterOf(key, &side));
    if (!given.insert(key).second) return Invalid(key, " is given twice");
    KVHAUL_RETURN_IF_ERROR(Within(set(absl::StripAsciiWhitespace(item.substr(equals + 1))), key));
  }
  if (!given.contains("tp")) side.tp = side.cp;
  if (side.ranks() > kMaxRanks) {
    return Invalid("tp times pp is ", side.ranks(), " ranks, and the limit is ", kMaxRanks);
  }
  return side;
}

std::string Side::ToString() const {
  const std::string context = cp > 1 ? absl::StrCat(",cp=", cp, ",interleave=", interleave) : "";
  return absl::StrCat("tp=", tp, ",pp=", pp, context, ",page=", page, ",format=", format);
}

std::string_view MemoryName(Memory memory) {
  if (memory == Memory::kDevice) return "cuda";
  return memory == Memory::kPinned ? "pinned" : "host";
}

}  // namespace kvhaul::cli
