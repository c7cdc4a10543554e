#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_REMOTE_POOL_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_REMOTE_POOL_H_

#include <map>
#include <memory>
#include <vector>

#include "engine/protocol/context.h"
#include "engine/route/binding.h"

namespace kvhaul::engine {

// A route, and how it lies in the receiver's pool.
struct PlannedRoute {
  Route route;
  std::shared_ptr<const BoundRoute> destination;
};

// A source's pool, as its receiver knows it. Whatever reads it holds a reference, and the last one
// to go unmaps it.
class RemotePool : public std::enable_shared_from_this<RemotePool> {
 public:
  // `released` runs once this process can no longer touch the pool.
  static absl::StatusOr<std::shared_ptr<RemotePool>> Create(Io& io, wire::Pool message,
                                                            absl::AnyInvocable<void()> released);
  explicit RemotePool(Io& io) : io_(io) {}
  ~RemotePool();

  // The same pool, not yet mapped. `released` waits for both.
  std::shared_ptr<RemotePool> Twin() const;

  // Starts mapping it, if it came with the means; `tried` runs when that is over. Until Settle,
  // the outcome is not to be used.
  void Map(absl::AnyInvocable<void()> tried);
  void Settle() { mapping_ = false; }
  bool settled() const { return !mapping_; }

  uint64_t id() const { return id_; }
  const Layout& layout() const { return *layout_; }
  const wire::Access& access() const { return access_; }
  const MappedPool* mapped() const { return mapped_.get(); }
  absl::StatusOr<Memory> MemoryOf(const Piece& piece) const;

  // The route in the mapping for kMapped, else at the source's own addresses.
  absl::StatusOr<std::shared_ptr<const BoundRoute>> Bind(
      const std::shared_ptr<const PlannedRoute>& route, Path path);

 private:
  struct Binding {
    std::weak_ptr<const PlannedRoute> route;
    Path path;
    std::shared_ptr<const BoundRoute> bound;
  };

  Io& io_;
  uint64_t id_ = 0;
  std::shared_ptr<const Layout> layout_;
  std::vector<Memory> memory_;
  wire::Access access_;
  bool mapping_ = false;
  std::unique_ptr<MappedPool> mapped_;
  std::vector<Binding> bindings_;
  std::shared_ptr<void> release_;  // Runs `released` when the last copy goes.
};

// The addresses that came with a pool's access.
Addresses AddressesOf(const wire::Access& access);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_REMOTE_POOL_H_
