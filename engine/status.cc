#include "engine/status.h"

#include <cstdlib>
#include <iostream>

#include "absl/strings/escaping.h"

namespace kvhaul {

std::string Status::ToString() const {
  return absl::Status(static_cast<absl::StatusCode>(code_), message_).ToString();
}

Remedy Status::remedy() const {
  switch (code_) {
    case Code::kOk:
      return Remedy::kNone;
    case Code::kResourceExhausted:
    case Code::kUnavailable:
      return Remedy::kRetryLater;
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
    case Code::kUnauthenticated:
      return Remedy::kReconfigure;
    case Code::kCancelled:
    case Code::kDeadlineExceeded:
    case Code::kAlreadyExists:
    case Code::kAborted:
    case Code::kInternal:
    case Code::kDataLoss:
      break;
  }
  return Remedy::kRecompute;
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
    case Code::kDataLoss:
    case Code::kUnauthenticated:
      return {code, std::string(status.message())};
  }
  return {Code::kInternal, status.ToString()};
}

absl::Status Spent(const absl::Status& error) {
  const bool invites_retry = absl::IsUnavailable(error) || absl::IsResourceExhausted(error);
  return invites_retry ? absl::DataLossError(error.message()) : error;
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

}  // namespace engine
}  // namespace kvhaul
