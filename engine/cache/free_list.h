#ifndef KVHAUL_ENGINE_CACHE_FREE_LIST_H_
#define KVHAUL_ENGINE_CACHE_FREE_LIST_H_

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"

namespace kvhaul::engine {

// The ids from `first` up to `end`. New ones come in rising order and freed ones in the order that
// they had, so that neighbours can be copied as one. Thread-safe; an error changes nothing.
class FreeList {
 public:
  // `what` names an id in errors, and must be a literal.
  FreeList(int32_t first, int32_t end, const char* what) : first_(first), end_(end), what_(what) {}

  absl::Status Take(std::span<int32_t> ids);
  absl::Status Give(std::span<const int32_t> ids);
  absl::Status CheckTaken(int32_t id) const;
  void Clear();
  int64_t available() const;

 private:
  int64_t CountFree() const { return end_ - first_ - std::ssize(taken_) + std::ssize(freed_); }
  bool IsTaken(int32_t id) const;
  absl::Status NotTaken(int32_t id) const;

  const int32_t first_;
  const int32_t end_;
  const char* const what_;
  mutable std::mutex mutex_;
  std::vector<uint8_t> taken_;  // From `first`, for all that have ever been handed out.
  std::vector<int32_t> freed_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_FREE_LIST_H_
