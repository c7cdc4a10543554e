#include "kvhaul/pool.h"

#include <algorithm>

#include "engine/layout/report.h"
#include "engine/layout/sizes.h"
#include "engine/pool/pool_body.h"
#include "engine/status.h"
#include "transport/memory/cuda.h"

namespace kvhaul {

using engine::PoolBody;
using engine::PoolMemory;

int GpuCount() {
  int count = 0;
  return transport::CudaStatus(cudaGetDeviceCount(&count), "to count GPUs").ok() ? count : 0;
}

Result<Pool> Pool::Wrap(const Layout& layout, const Buffers& kv, const Buffers& state) {
  return engine::ToPublic(PoolBody::NewPool(PoolMemory::Wrap(layout, kv, state)));
}

Result<Pool> Pool::WrapAddresses(const Layout& layout, Memory memory,
                                 std::span<const uint64_t> addresses,
                                 std::span<const uint64_t> more) {
  return engine::ToPublic(
      PoolBody::NewPool(PoolMemory::WrapAddresses(layout, memory, addresses, more)));
}

Result<Pool> Pool::Allocate(const Layout& layout, Memory memory) {
  return engine::ToPublic(PoolBody::NewPool(PoolMemory::Allocate(layout, memory)));
}

Pool::Pool(std::unique_ptr<PoolBody> body) : body_(std::move(body)) {}
Pool::Pool(Pool&&) noexcept = default;
Pool& Pool::operator=(Pool&&) noexcept = default;
Pool::~Pool() = default;

const Layout& Pool::layout() const { return *body_->layout; }
const Buffers& Pool::kv_buffers() const { return body_->kv; }
const Buffers& Pool::state_buffers() const { return body_->state; }

Result<Memory> Pool::memory(std::string_view group) const {
  const std::vector<Group>& groups = layout().groups;
  const auto found =
      group.empty() ? groups.begin() : std::ranges::find(groups, group, &Group::name);
  if (found == groups.end())
    return engine::ToPublic(engine::Invalid("the pool has no group ", engine::Quoted(group)));
  return body_->memory[found - groups.begin()];
}

std::vector<int64_t> Pool::state_shard_dims() const {
  std::vector<int64_t> dims;
  for (const engine::BufferShape& shape : engine::BufferShapes(layout(), true))
    dims.push_back(shape.shard_dim);
  return dims;
}

std::string Pool::ToString() const {
  const engine::PoolFacts facts{body_->name, body_->memory};
  return engine::TextReport(layout(), &facts);
}

std::string Pool::ToJson() const {
  const engine::PoolFacts facts{body_->name, body_->memory};
  return engine::JsonReport(layout(), &facts);
}

}  // namespace kvhaul
