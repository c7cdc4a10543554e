#include "engine/protocol/receive/remote_pool.h"

#include "base/status_macros.h"
#include "engine/layout/sizes.h"
#include "engine/protocol/codec.h"
#include "engine/protocol/paths.h"
#include "engine/route/agreement.h"

namespace kvhaul::engine {

Addresses AddressesOf(const wire::Access& access) {
  return {{access.kv_addresses().begin(), access.kv_addresses().end()},
          {access.state_addresses().begin(), access.state_addresses().end()}};
}

absl::StatusOr<std::shared_ptr<RemotePool>> RemotePool::Create(
    Io& io, wire::Pool message, absl::AnyInvocable<void()> released) {
  auto pool = std::make_shared<RemotePool>(io);
  pool->id_ = message.id();
  pool->release_ = std::shared_ptr<void>(
      nullptr, [released = std::move(released)](void*) mutable { released(); });
  KVHAUL_ASSIGN_OR_RETURN(pool->layout_, Decode(message.layout()));
  for (const uint32_t memory : message.memory()) {
    if (memory > static_cast<int>(Memory::kDevice)) return Violation("memory of kind ", memory);
    pool->memory_.push_back(static_cast<Memory>(memory));
  }
  const Layout& layout = *pool->layout_;
  const wire::Access& access = pool->access_ = std::move(*message.mutable_access());
  if (pool->memory_.size() != layout.groups.size() ||
      (GivesAccess(access) &&
       (access.kv_addresses_size() != std::ssize(BufferShapes(layout, false)) ||
        access.state_addresses_size() != std::ssize(BufferShapes(layout, true))))) {
    return Violation("a pool that does not match its layout");
  }
  return pool;
}

std::shared_ptr<RemotePool> RemotePool::Twin() const {
  auto twin = std::make_shared<RemotePool>(io_);
  twin->id_ = id_;
  twin->layout_ = layout_;
  twin->memory_ = memory_;
  twin->access_ = access_;
  twin->release_ = release_;
  return twin;
}

RemotePool::~RemotePool() {
  io_.Unmap(std::move(mapped_), [release = std::move(release_)] {});
}

void RemotePool::Map(absl::AnyInvocable<void()> tried) {
  if (access_.sharing().empty()) return;
  mapping_ = true;
  io_.Map(access_, layout_,
          [self = shared_from_this(), tried = std::move(tried)](Io::Mapped mapped) mutable {
            if (mapped.ok()) {
              self->mapped_ = *std::move(mapped);
            } else {
              self->access_.set_no_sharing(mapped.status().message());
            }
            tried();
          });
}

absl::StatusOr<Memory> RemotePool::MemoryOf(const Piece& piece) const {
  const Group* group = Find(layout_->groups, piece.group);
  if (group == nullptr) return Violation("a pool without the group ", Quoted(piece.group));
  return memory_[group - layout_->groups.data()];
}

absl::StatusOr<std::shared_ptr<const BoundRoute>> RemotePool::Bind(
    const std::shared_ptr<const PlannedRoute>& route, Path path) {
  std::erase_if(bindings_, [](const Binding& binding) { return binding.route.expired(); });
  for (const Binding& binding : bindings_) {
    if (binding.path == path && binding.route.lock() == route) return binding.bound;
  }
  KVHAUL_RETURN_IF_ERROR(CheckAgreement(*layout_, route->destination->layout()));
  KVHAUL_ASSIGN_OR_RETURN(auto bound, BoundRoute::Bind(route->route, layout_,
                                                       path == Path::kMapped ? mapped_->addresses
                                                                             : AddressesOf(access_),
                                                       Role::kSource));
  bindings_.push_back({route, path, bound});
  return bound;
}

}  // namespace kvhaul::engine
