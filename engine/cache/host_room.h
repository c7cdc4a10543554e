#ifndef KVHAUL_ENGINE_CACHE_HOST_ROOM_H_
#define KVHAUL_ENGINE_CACHE_HOST_ROOM_H_

#include <deque>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/cache/free_list.h"
#include "kvhaul/pool.h"

namespace kvhaul::engine {

// The free pages of each group of a layout. Thread-safe.
class HostRoom : public std::enable_shared_from_this<HostRoom> {
 public:
  explicit HostRoom(std::shared_ptr<const Layout> layout);

  // Pages for the live tokens of `groups`, while the result lives.
  absl::StatusOr<std::shared_ptr<const Selection>> Reserve(int64_t tokens, int64_t prefix,
                                                           std::span<const std::string> groups);
  int64_t available(std::string_view group) const;

 private:
  void Release(const Selection& selection);

  std::shared_ptr<const Layout> layout_;
  std::deque<FreeList> pages_;  // By group.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_HOST_ROOM_H_
