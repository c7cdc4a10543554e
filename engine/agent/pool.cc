#include "kvhaul/pool.h"

#include "engine/agent/handles.h"
#include "engine/layout/report.h"
#include "engine/layout/sizes.h"

namespace kvhaul {

int GpuCount() {
  int count = 0;
  return transport::CudaStatus(cudaGetDeviceCount(&count), "to count GPUs").ok() ? count : 0;
}

Pool::Pool(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Pool::Pool(Pool&&) noexcept = default;
Pool& Pool::operator=(Pool&&) noexcept = default;
Pool::~Pool() = default;

const Layout& Pool::layout() const { return *impl_->pool->layout; }
const Buffers& Pool::kv_buffers() const { return impl_->pool->backing.kv; }
const Buffers& Pool::state_buffers() const { return impl_->pool->backing.state; }
Memory Pool::memory(size_t group) const { return impl_->pool->memory.at(group); }

std::vector<int64_t> Pool::state_shard_dims() const {
  std::vector<int64_t> dims;
  for (const engine::BufferShape& shape : engine::BufferShapes(layout(), true))
    dims.push_back(shape.shard_dim);
  return dims;
}

std::string Pool::ToString() const {
  const engine::PoolFacts facts{impl_->pool->name, impl_->pool->memory};
  return engine::TextReport(layout(), &facts);
}

std::string Pool::ToJson() const {
  const engine::PoolFacts facts{impl_->pool->name, impl_->pool->memory};
  return engine::JsonReport(layout(), &facts);
}

}  // namespace kvhaul
