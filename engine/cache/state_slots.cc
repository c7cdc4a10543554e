#include <algorithm>
#include <map>

#include "base/status_macros.h"
#include "engine/cache/free_list.h"
#include "engine/cache/runner.h"
#include "engine/status.h"
#include "kvhaul/slots.h"

namespace kvhaul {
namespace engine {
namespace {

// The layout's state with `times` as many slots. Planes that start within one slot's bytes, as the
// sections of conv do, stay together. Any other gets a buffer of its own.
Layout MoreState(Layout layout, int times) {
  std::erase_if(layout.groups, [](const Group& group) { return !group.state; });
  int buffers = 0;
  for (Group& group : layout.groups) {
    std::map<std::pair<int, int64_t>, std::pair<Plane*, int64_t>> by_start;
    for (Field& field : group.fields) {
      for (Plane& plane : field.planes)
        by_start[{plane.buffer, plane.offset}] = {&plane, field.page_stride};
    }
    std::tuple<int, int64_t> family = {-1, 0};  // Its buffer and its stride.
    int64_t first_offset = 0;
    for (const auto& [start, entry] : by_start) {
      const auto [plane, stride] = entry;
      if (family != std::tuple(start.first, stride) || start.second >= first_offset + stride) {
        family = {start.first, stride};
        first_offset = start.second;
        ++buffers;
      }
      *plane = {plane->layer, buffers - 1, start.second - first_offset, plane->scale};
    }
    group.pages *= times;
  }
  return layout;
}

}  // namespace
}  // namespace engine

using engine::ToPublic;

struct StateSlots::Impl {
  static absl::StatusOr<std::unique_ptr<Impl>> Create(const engine::PoolBody& pool,
                                                      const StateSlotsOptions& options);

  absl::Status Zero(std::span<const int32_t> slots, Stream stream) const;
  absl::Status Copy(int64_t from, int64_t to, Stream stream) const;
  // Takes slots, and gives them back if they cannot be filled.
  absl::Status TakeAnd(std::span<int32_t> ids, absl::FunctionRef<absl::Status()> fill);

  const engine::PoolBody& pool;
  std::vector<std::string> groups;
  engine::FreeList slots;
  std::unique_ptr<transport::Allocation> zeros;  // As long as any row of a job.
  Memory memory = Memory::kHost;
  std::optional<Pool> scratch;
};

absl::StatusOr<std::unique_ptr<StateSlots::Impl>> StateSlots::Impl::Create(
    const engine::PoolBody& pool, const StateSlotsOptions& options) {
  int64_t count = INT64_MAX;
  Memory memory = Memory::kHost;
  for (size_t i = 0; i < pool.layout->groups.size(); ++i) {
    const Group& group = pool.layout->groups[i];
    if (!group.state) continue;
    count = std::min(count, group.pages);
    memory = std::max(memory, pool.memory[i]);
  }
  if (count == INT64_MAX) return engine::Invalid("the pool has no recurrent state");
  if (options.draft_tokens < 0) return engine::Invalid("draft_tokens is negative");
  std::unique_ptr<Impl> impl(
      new Impl{.pool = pool,
               .groups = engine::GroupNames(*pool.layout, true),
               .slots = {options.padding ? 1 : 0, static_cast<int32_t>(count), "state slot"},
               .memory = memory});
  std::optional<transport::GpuScope> scope;
  if (pool.gpu) {
    scope.emplace(pool.gpu);
    KVHAUL_RETURN_IF_ERROR(engine::Runner::LoadKernels());
  }
  KVHAUL_ASSIGN_OR_RETURN(impl->zeros, engine::AllocateBytes(engine::kMaxPieceRowBytes, memory));
  if (options.draft_tokens == 0) return impl;
  auto scratch = engine::PoolBody::NewPool(
      engine::PoolMemory::Allocate(engine::MoreState(*pool.layout, options.draft_tokens), memory));
  if (!scratch.ok()) return engine::Within(scratch.status(), "the scratch state");
  impl->scratch = *std::move(scratch);
  return impl;
}

absl::Status StateSlots::Impl::Zero(std::span<const int32_t> slots, Stream stream) const {
  const std::vector<int64_t> ids(slots.begin(), slots.end());
  KVHAUL_ASSIGN_OR_RETURN(engine::Jobs jobs, JobsFor(pool, {{ids}}, pool, {{ids}}, groups));
  for (engine::Job& job : jobs.list) {
    job.from = memory;
    job.box.src = job.box.Dense(zeros->region().address);
    job.box.src.plane_stride = job.box.src.row_stride = 0;
  }
  const engine::Runner runner(jobs.gpu, {.stream = stream});
  KVHAUL_RETURN_IF_ERROR(runner.Check(jobs.list));
  return runner.Run(jobs.list);
}

absl::Status StateSlots::Impl::Copy(int64_t from, int64_t to, Stream stream) const {
  if (from == to) return absl::OkStatus();
  KVHAUL_ASSIGN_OR_RETURN(const engine::Jobs jobs,
                          JobsFor(pool, {{.ids = {&from, 1}}}, pool, {{.ids = {&to, 1}}}, groups));
  const engine::Runner runner(jobs.gpu, {.stream = stream});
  KVHAUL_RETURN_IF_ERROR(runner.Check(jobs.list));
  return runner.Run(jobs.list);
}

absl::Status StateSlots::Impl::TakeAnd(std::span<int32_t> ids,
                                       absl::FunctionRef<absl::Status()> fill) {
  KVHAUL_RETURN_IF_ERROR(slots.Take(ids));
  absl::Status status = fill();
  if (!status.ok()) slots.Give(ids).IgnoreError();
  return status;
}

Result<StateSlots> StateSlots::Create(const Pool& pool, const StateSlotsOptions& options) {
  KVHAUL_ASSIGN_OR_RETURN(auto impl, ToPublic(Impl::Create(engine::PoolBody::Of(pool), options)));
  return StateSlots(std::move(impl));
}

StateSlots::StateSlots(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
StateSlots::StateSlots(StateSlots&&) noexcept = default;
StateSlots& StateSlots::operator=(StateSlots&&) noexcept = default;
StateSlots::~StateSlots() = default;

Status StateSlots::Allocate(std::span<int32_t> slots, Stream stream) {
  return ToPublic(impl_->TakeAnd(slots, [&] { return impl_->Zero(slots, stream); }));
}

Result<int32_t> StateSlots::Fork(int32_t slot, Stream stream) {
  KVHAUL_RETURN_IF_ERROR(ToPublic(impl_->slots.CheckTaken(slot)));
  int32_t fork = 0;
  KVHAUL_RETURN_IF_ERROR(
      ToPublic(impl_->TakeAnd({&fork, 1}, [&] { return impl_->Copy(slot, fork, stream); })));
  return fork;
}

Status StateSlots::Copy(int32_t from, int32_t to, Stream stream) {
  for (const int32_t slot : {from, to})
    KVHAUL_RETURN_IF_ERROR(ToPublic(impl_->slots.CheckTaken(slot)));
  return ToPublic(impl_->Copy(from, to, stream));
}

Status StateSlots::Free(std::span<const int32_t> slots) {
  return ToPublic(impl_->slots.Give(slots));
}
void StateSlots::Clear() { impl_->slots.Clear(); }
int64_t StateSlots::available() const { return impl_->slots.available(); }
const Pool* StateSlots::scratch() const { return impl_->scratch ? &*impl_->scratch : nullptr; }

}  // namespace kvhaul
