#include "cli/flag.h"

#include "absl/strings/numbers.h"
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
