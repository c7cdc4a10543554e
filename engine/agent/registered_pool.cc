#include "engine/agent/registered_pool.h"

#include "base/status_macros.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

absl::Status RegisterForRdma(const std::shared_ptr<transport::UcxContext>& context,
                             RegisteredPool& pool) {
  if (!context->has_rdma()) return absl::NotFoundError("one side has no RDMA device");
  if (pool.backing.gpu && !context->has_gpudirect()) {
    return absl::NotFoundError("one side has no GPUDirect RDMA");
  }
  for (const transport::Region region : pool.backing.Regions()) {
    KVHAUL_ASSIGN_OR_RETURN(auto registration, transport::Registration::Create(context, region));
    wire::Access::Key& key = *pool.access.add_keys();
    key.set_address(region.address);
    key.set_length(region.length);
    KVHAUL_ASSIGN_OR_RETURN(*key.mutable_packed(), registration->PackKey());
    pool.registrations.push_back(std::move(registration));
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
      backing(memory) {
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
