#include "engine/status.h"

#include <cstdlib>
#include <iostream>

#include "absl/strings/escaping.h"

namespace kvhaul {

std::string Status::ToString() const {
  return absl::Status(static_cast<absl::StatusCode>(code_), message_).ToString();
}

void Die(const Status& status) {
  std::cerr << "kvhaul: " << status.ToString() << '\n';
  std::abort();
}

namespace engine {

Status ToPublic(const absl::Status& status) {
  switch (const auto code = static_cast<Code>(status.code())) {
    case Code::kOk:
    case Code::kCancelled:
    case Code::kInvalidArgument:
    case Code::kDeadlineExceeded:
    case Code::kAlreadyExists:
    case Code::kResourceExhausted:
    case Code::kFailedPrecondition:
    case Code::kAborted:
    case Code::kInternal:
    case Code::kUnavailable:
      return {code, std::string(status.message())};
  }
  return {Code::kInternal, status.ToString()};
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

}  // namespace engine
}  // namespace kvhaul
