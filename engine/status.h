// Abseil's status stays inside the library. These convert at its edge.

#ifndef KVHAUL_ENGINE_STATUS_H_
#define KVHAUL_ENGINE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "kvhaul/status.h"

namespace kvhaul::engine {

Status ToPublic(const absl::Status& status);

template <typename T>
Result<T> ToPublic(absl::StatusOr<T> result) {
  if (!result.ok()) return ToPublic(result.status());
  return *std::move(result);
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The same error, with what it concerns in front.
template <typename... Parts>
absl::Status Within(const absl::Status& status, const Parts&... context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context..., ": ", status.message())};
}

// The same error, of an attempt that cannot be tried again: its code no longer invites a retry.
absl::Status Spent(const absl::Status& error);

// Users' text in quotes, with control characters escaped, so that it stays text in a log.
std::string Quoted(std::string_view text);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_STATUS_H_
