// Early returns that work for Abseil's Status and StatusOr and for the SDK's Status and Result.

#ifndef KVHAUL_BASE_STATUS_MACROS_H_
#define KVHAUL_BASE_STATUS_MACROS_H_

#include <utility>

#define KVHAUL_RETURN_IF_ERROR(expression)                       \
  do {                                                           \
    if (auto error_ = (expression); !error_.ok()) return error_; \
  } while (false)

#define KVHAUL_JOIN_INNER(a, b) a##b
#define KVHAUL_JOIN(a, b) KVHAUL_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define KVHAUL_ASSIGN_OR_RETURN(target, ...)                                                \
  auto KVHAUL_JOIN(result_, __LINE__) = (__VA_ARGS__);                                      \
  if (!KVHAUL_JOIN(result_, __LINE__).ok()) return KVHAUL_JOIN(result_, __LINE__).status(); \
  target = *std::move(KVHAUL_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // KVHAUL_BASE_STATUS_MACROS_H_
