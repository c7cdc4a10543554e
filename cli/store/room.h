// The pages of a node agent's pool.

#ifndef KVHAUL_CLI_STORE_ROOM_H_
#define KVHAUL_CLI_STORE_ROOM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kvhaul/slots.h"

namespace kvhaul::cli {

inline constexpr int64_t kMaxEntries = 65536;

// The whole model in at most `capacity` bytes. State and windows take the same room for any long
// request, and get it for `requests`. The groups that grow with a request share the rest.
Result<Layout> LayoutWithin(int64_t capacity, const Model& model, std::optional<DType> kv_dtype,
                            std::optional<int64_t> requests);

class Room {
 public:
  explicit Room(const Layout& layout);

  // The pages are taken while the result lives, which must not be longer than the room does.
  Result<std::shared_ptr<const Selection>> Reserve(int64_t tokens, int64_t prefix);
  int64_t free_pages(size_t group) const { return pages_[group].available(); }

 private:
  void Release(const Selection& selection);

  const Layout& layout_;
  std::vector<SlotAllocator> pages_;  // By group.
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_ROOM_H_
