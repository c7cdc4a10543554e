// WriteRows and ReadRows: finds where the work must run, and hands it to a row kernel.

#include "kvhaul/rows.h"

#include <algorithm>
#include <numeric>

#include "base/status_macros.h"
#include "engine/cache/slot_table.h"
#include "engine/pool/pool_body.h"
#include "engine/rows/segments.h"
#include "engine/status.h"
#include "kernels/rows/rows_cpu.h"
#include "kernels/rows/rows_cuda.h"
#include "transport/memory/cuda.h"

namespace kvhaul {
namespace engine {
namespace {

// The GPU that has to do the work, if the pool, the values or the ids lie on one.
absl::StatusOr<std::optional<int>> GpuFor(const PoolBody& pool, const Group& group,
                                          std::span<const ConstValues> parts,
                                          std::optional<int> gpu_of_ids) {
  const Memory memory = pool.memory[&group - pool.layout->groups.data()];
  std::vector<transport::Location> locations = {
      {memory == Memory::kDevice ? pool.gpu : std::nullopt, memory == Memory::kPinned}};
  for (const ConstValues& part : parts) {
    if (part.data == nullptr) return Invalid("the address of the values is null");
    locations.push_back(transport::Locate(part.data));
  }
  std::optional<int> gpu = gpu_of_ids;
  for (const transport::Location& location : locations) {
    if (!gpu) gpu = location.gpu;
    if (location.gpu && location.gpu != gpu) {
      return Invalid("the pool, values and ids lie on GPU ", *gpu, " and on GPU ", *location.gpu);
    }
  }
  for (const transport::Location& location : locations) {
    if (!gpu || location.gpu || location.pinned) continue;
    return Invalid(&location == locations.data() ? "the pool is" : "the values are",
                   " in host memory, which must be pinned for a call that also uses GPU memory");
  }
  return gpu;
}

std::vector<int32_t> HostSlots(SlotTable table, int page_size) {
  if (table.by_slot) return std::move(table.ids);
  std::vector<int32_t> slots(table.rows);
  auto next = slots.begin();
  for (const int32_t page : table.ids) {
    std::iota(next, next + page_size, page * page_size);
    next += page_size;
  }
  return slots;
}

absl::Status Transcode(const PoolBody& pool, const FieldLayer& target, const Indices& indices,
                       std::span<const ConstValues> parts, const RowOptions& options, bool write) {
  KVHAUL_ASSIGN_OR_RETURN(const auto segments, SegmentsOf(target, pool.addresses, parts));
  if (indices.ids.empty()) return absl::OkStatus();
  const Group& group = *target.group;
  KVHAUL_ASSIGN_OR_RETURN(const std::optional<int> gpu_of_ids, GpuOf(indices));
  KVHAUL_ASSIGN_OR_RETURN(const std::optional<int> gpu, GpuFor(pool, group, parts, gpu_of_ids));
  if (gpu_of_ids) KVHAUL_RETURN_IF_ERROR(CheckSkippedWord(options.skipped, *gpu));
  // A write too may repeat a slot, as only a source of a copy does: engines pad with slot 0.
  KVHAUL_ASSIGN_OR_RETURN(SlotTable table,
                          SlotTable::Of(indices, gpu_of_ids.has_value(), group, Role::kSource));
  kernels::RowJob job{.write = write,
                      .rows = static_cast<uint32_t>(table.rows),
                      .lookup = table.lookup,
                      .skipped = options.skipped};
  std::ranges::copy(segments, job.segments);
  const std::vector<int32_t> slots = HostSlots(std::move(table), group.page_size);
  if (!gpu) {
    kernels::TranscodeOnCpu(job, slots);
    return absl::OkStatus();
  }
  std::optional<transport::GpuScope> scope;
  if (transport::CurrentGpu() != gpu) scope.emplace(gpu);
  return transport::CudaStatus(kernels::TranscodeOnGpu(job, slots, options.stream),
                               "to queue the row kernel");
}

absl::Status AccessRows(const PoolBody& pool, std::string_view field, int layer,
                        const Indices& indices, std::span<const ConstValues> parts,
                        const RowOptions& options, bool write) {
  if (pool.buffer_lookup.first != nullptr) {
    return Invalid("the pool's table of addresses is on the GPU, where only Copy follows it");
  }
  KVHAUL_ASSIGN_OR_RETURN(const FieldLayer target,
                          FindFieldLayer(*pool.layout, options.group, field, layer));
  const absl::Status status = Transcode(pool, target, indices, parts, options, write);
  return status.ok() ? status : Within(status, "field ", Quoted(field));
}

}  // namespace
}  // namespace engine

Status WriteRows(const Pool& pool, std::string_view field, int layer, const Indices& slots,
                 const std::vector<ConstValues>& parts, const RowOptions& options) {
  return engine::ToPublic(engine::AccessRows(engine::PoolBody::Of(pool), field, layer, slots, parts,
                                             options, /*write=*/true));
}

Status ReadRows(const Pool& pool, std::string_view field, int layer, const Indices& slots,
                const std::vector<Values>& parts, const RowOptions& options) {
  std::vector<ConstValues> shapes;
  shapes.reserve(parts.size());
  for (const Values& part : parts)
    shapes.push_back({part.data, part.dtype, part.width, part.stride});
  return engine::ToPublic(engine::AccessRows(engine::PoolBody::Of(pool), field, layer, slots,
                                             shapes, options, /*write=*/false));
}

}  // namespace kvhaul
