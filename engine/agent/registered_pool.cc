#include "engine/agent/registered_pool.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

// Some devices limit the size of one registration. A buffer that they refuse goes in such parts.
constexpr size_t kPartBytes = size_t{512} << 20;

PoolKind KindOf(const LocalPool& pool) {
  PoolKind kind{
      .name = pool.name,
      .plain_memory = std::ranges::count(pool.memory, Memory::kHost) == std::ssize(pool.memory),
      .layers = pool.layout->layers};
  for (const Group& group : pool.layout->groups) {
    for (const Field& field : group.fields) {
      if (field.planes.empty()) continue;
      kind.end_of_layers = std::max(kind.end_of_layers, field.planes.back().layer + 1);
    }
  }
  return kind;
}

absl::Status AddKey(const std::shared_ptr<transport::UcxContext>& context, transport::Region region,
                    RegisteredPool& pool) {
  KVHAUL_ASSIGN_OR_RETURN(auto registration, transport::Registration::Create(context, region));
  KVHAUL_ASSIGN_OR_RETURN(std::string packed, registration->PackKey());
  wire::Access::Key& key = *pool.access.add_keys();
  key.set_address(region.address);
  key.set_length(region.length);
  key.set_packed(std::move(packed));
  pool.registrations.push_back(std::move(registration));
  return absl::OkStatus();
}

absl::Status RegisterForRdma(const std::shared_ptr<transport::UcxContext>& context,
                             RegisteredPool& pool) {
  if (!context->has_rdma()) return absl::NotFoundError("one side has no RDMA device");
  if (pool.backing.gpu && !context->has_gpudirect()) {
    return absl::NotFoundError("one side has no GPUDirect RDMA");
  }
  for (const transport::Region region : pool.backing.Regions()) {
    absl::Status whole = AddKey(context, region, pool);
    if (whole.ok()) continue;
    if (region.length <= kPartBytes) return whole;
    // Cut at whole pages, or UCX would merge the parts again.
    for (uintptr_t begin = region.address, end = 0; begin < region.end(); begin = end) {
      end = std::min(begin / kPartBytes * kPartBytes + kPartBytes, region.end());
      KVHAUL_RETURN_IF_ERROR(AddKey(context, {begin, end - begin}, pool));
    }
  }
  return absl::OkStatus();
}

}  // namespace

RegisteredPool::RegisteredPool(uint64_t id, std::string name, const PoolMemory& memory, Path path,
                               const std::shared_ptr<transport::UcxContext>& context)
    : LocalPool{.id = id,
                .name = std::move(name),
                .layout = memory.layout,
                .addresses = memory.addresses,
                .memory = memory.memory},
      backing(memory),
      kind(std::make_shared<const PoolKind>(KindOf(*this))) {
  access.mutable_kv_addresses()->Assign(addresses.kv.begin(), addresses.kv.end());
  access.mutable_state_addresses()->Assign(addresses.state.begin(), addresses.state.end());

  const std::string forced = absl::StrCat("one side is forced to the ", NameOf(path), " path");
  if (path == Path::kAuto || path == Path::kMapped) {
    const bool in_file = backing.allocation != nullptr && backing.allocation->in_file();
    sharing = std::make_unique<transport::Export>(backing.Regions(),
                                                  in_file ? backing.allocation.get() : nullptr);
    access.set_sharing(sharing->Describe());
  } else {
    access.set_no_sharing(forced);
  }

  const absl::Status rdma = path == Path::kAuto || path == Path::kDirect
                                ? RegisterForRdma(context, *this)
                                : absl::NotFoundError(forced);
  if (rdma.ok()) return;
  registrations.clear();
  access.clear_keys();
  access.set_no_keys(rdma.message());
}

}  // namespace kvhaul::engine
