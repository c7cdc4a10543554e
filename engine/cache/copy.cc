// kvhaul::Copy: the planner and the kernels, with no agent in between.

#include "kvhaul/copy.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/cache/move.h"
#include "engine/cache/runner.h"
#include "engine/cache/slot_table.h"
#include "engine/status.h"

namespace kvhaul {
namespace engine {
namespace {

constexpr int64_t kRoundBytes = 16 << 20;  // It stays in the cache between its two halves.

// From the first layer that the pool caches to the last.
Range HeldLayers(const Layout& layout) {
  Range held = {layout.layers, 0};
  for (const Group& group : layout.groups) {
    for (const Field& field : group.fields) {
      if (field.planes.empty()) continue;
      held.begin = std::min<int64_t>(held.begin, field.planes.front().layer);
      held.end = std::max<int64_t>(held.end, field.planes.back().layer + 1);
    }
  }
  return held;
}

absl::StatusOr<Range> LayersOf(const CopyOptions& options, const Layout& layout) {
  const int first = options.first_layer;
  KVHAUL_RETURN_IF_ERROR(CheckLayer(first, layout.layers));
  const int count = options.layer_count.value_or(layout.layers - first);
  if (count < 0 || count > layout.layers - first) {
    return Invalid(count, " layers from layer ", first, " are not among the model's ",
                   layout.layers);
  }
  // On a pipeline stage, a local id in place of a global one would otherwise copy nothing.
  const Range held = HeldLayers(layout);
  if (count != 0 && !held.empty() && (first >= held.end || first + count <= held.begin)) {
    return Invalid("layer ", first, " is not among the pool's, which are ", held.begin, " to ",
                   held.end - 1);
  }
  return Range{first, first + count};
}

absl::Status Move(const Runner& runner, const std::vector<Round>& rounds) {
  const int64_t bytes = std::ranges::max_element(rounds, {}, &Round::bytes)->bytes;
  KVHAUL_ASSIGN_OR_RETURN(const std::shared_ptr<void> memory, runner.Scratch(bytes));
  const auto scratch = reinterpret_cast<uintptr_t>(memory.get());
  for (const Round& round : rounds) {
    KVHAUL_RETURN_IF_ERROR(runner.Run(round.Gathers(scratch)));
    KVHAUL_RETURN_IF_ERROR(runner.Run(round.Scatters(scratch)));
  }
  return absl::OkStatus();
}

absl::Status Perform(const absl::StatusOr<Jobs>& all, const PoolBody& from, const PoolBody& to,
                     const CopyOptions& options) {
  KVHAUL_RETURN_IF_ERROR(all.status());
  KVHAUL_ASSIGN_OR_RETURN(const Range layers, LayersOf(options, *to.layout));
  const std::vector<Job> jobs = all->InLayers(layers);
  const Runner runner(all->gpu, options);
  KVHAUL_RETURN_IF_ERROR(runner.Check(jobs));
  if (&from != &to || jobs.empty()) return runner.Run(jobs);
  if (to.overlaid) return Move(runner, RoundsOf(jobs, INT64_MAX));
  return MayOverlap(jobs) ? Move(runner, RoundsOf(jobs, kRoundBytes)) : runner.Run(jobs);
}

// The copy engine is driven from the host, so for it the ids are fetched into `fetched`.
absl::StatusOr<PlacedIndices> Find(const Indices& indices, const CopyOptions& options,
                                   std::vector<int64_t>& fetched) {
  KVHAUL_ASSIGN_OR_RETURN(const std::optional<int> gpu, GpuOf(indices));
  if (!gpu || options.method != CopyMethod::kEngine || !indices.map.empty()) {
    return PlacedIndices{indices, gpu};
  }
  const transport::GpuScope scope(gpu);
  KVHAUL_RETURN_IF_ERROR(Within(transport::CheckNotCapturing(options.stream),
                                "the copy engine cannot read ids that are on the GPU"));
  fetched.resize(indices.ids.size());
  cudaError_t error = cudaMemcpyAsync(fetched.data(), indices.ids.data(), indices.ids.size_bytes(),
                                      cudaMemcpyDeviceToHost, options.stream);
  if (error == cudaSuccess) error = cudaStreamSynchronize(options.stream);
  KVHAUL_RETURN_IF_ERROR(transport::CudaStatus(error, "to read the ids"));
  return PlacedIndices{{fetched, indices.by_page}};
}

// A group that only one pool has is named too, so that it is refused rather than dropped.
std::vector<std::string> DefaultGroups(const Layout& from, const Layout& to) {
  const bool state = GroupNames(from, false).empty() || GroupNames(to, false).empty();
  return std::ranges::max(GroupNames(from, state), GroupNames(to, state), {},
                          [](const auto& names) { return names.size(); });
}

absl::StatusOr<Jobs> JobsBySlot(const PoolBody& from, const Indices& from_slots, const PoolBody& to,
                                const Indices& to_slots, const CopyOptions& options) {
  std::vector<int64_t> fetched[2];
  KVHAUL_ASSIGN_OR_RETURN(const PlacedIndices source, Find(from_slots, options, fetched[0]));
  KVHAUL_ASSIGN_OR_RETURN(const PlacedIndices destination, Find(to_slots, options, fetched[1]));
  return JobsFor(from, source, to, destination,
                 options.groups.empty() ? DefaultGroups(*from.layout, *to.layout) : options.groups);
}

}  // namespace
}  // namespace engine

Status Copy(const Pool& from, const Selection& from_pages, const Pool& to,
            const Selection& to_pages, const CopyOptions& options) {
  const engine::PoolBody& source = engine::PoolBody::Of(from);
  const engine::PoolBody& destination = engine::PoolBody::Of(to);
  return engine::ToPublic(
      engine::Perform(JobsFor(source, from_pages, destination, to_pages, options.groups), source,
                      destination, options));
}

Status Copy(const Pool& from, const Indices& from_slots, const Pool& to, const Indices& to_slots,
            const CopyOptions& options) {
  const engine::PoolBody& source = engine::PoolBody::Of(from);
  const engine::PoolBody& destination = engine::PoolBody::Of(to);
  return engine::ToPublic(
      engine::Perform(engine::JobsBySlot(source, from_slots, destination, to_slots, options),
                      source, destination, options));
}

}  // namespace kvhaul
