#include "engine/cache/jobs.h"

#include <algorithm>
#include <map>

#include "base/status_macros.h"
#include "engine/cache/slot_table.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

absl::Status UseGpu(std::optional<int> gpu, Jobs& jobs) {
  if (!gpu) return absl::OkStatus();
  if (jobs.gpu && jobs.gpu != gpu) {
    return Invalid("the copy's memory is on GPU ", *jobs.gpu, " and on GPU ", *gpu);
  }
  jobs.gpu = gpu;
  return absl::OkStatus();
}

std::optional<int> GpuFor(const PoolBody& pool, Memory memory) {
  return memory == Memory::kDevice || pool.buffer_lookup.first != nullptr ? pool.gpu : std::nullopt;
}

// One for each piece of the route, still without its box.
absl::StatusOr<Jobs> StartJobs(const LocalRoute& route, const PoolBody& from, const PoolBody& to) {
  Jobs jobs{.tables = {route.from, route.to}};
  for (int piece = 0; piece < route.to->pieces(); ++piece) {
    const Job& job = jobs.list.emplace_back(Job{
        .layers = route.to->layers(piece),
        .from = from.memory[route.from->group(piece)],
        .to = to.memory[route.to->group(piece)],
        .lookups = {.src = {.buffers = from.buffer_lookup}, .dst = {.buffers = to.buffer_lookup}}});
    KVHAUL_RETURN_IF_ERROR(UseGpu(GpuFor(from, job.from), jobs));
    KVHAUL_RETURN_IF_ERROR(UseGpu(GpuFor(to, job.to), jobs));
  }
  return jobs;
}

absl::StatusOr<std::shared_ptr<const RouteEnd>> EndOf(std::shared_ptr<const BoundRoute> route,
                                                      const Selection& selection, Role role,
                                                      int64_t prefix,
                                                      std::span<const std::string> groups) {
  KVHAUL_ASSIGN_OR_RETURN(Placement placement, Place(route->layout(), selection, role, groups));
  return std::make_shared<const RouteEnd>(
      std::move(route), std::make_shared<const Placement>(std::move(placement)), prefix);
}

// The table of each group at one end of a route.
struct SlotTables {
  static absl::StatusOr<std::shared_ptr<const SlotTables>> Of(const BoundRoute& route,
                                                              const PlacedIndices& slots,
                                                              Role role) {
    auto tables = std::make_shared<SlotTables>();
    for (int piece = 0; piece < route.pieces(); ++piece) {
      if (tables->by_group.contains(route.group(piece))) continue;
      const Group& group = route.layout().groups[route.group(piece)];
      auto table = SlotTable::Of(slots.indices, slots.gpu.has_value(), group, role);
      if (!table.ok()) return Within(table.status(), "group ", Quoted(group.name));
      tables->by_group[route.group(piece)] = *std::move(table);
    }
    return tables;
  }

  std::map<size_t, SlotTable> by_group;
};

}  // namespace

Job Job::InLayers(Range range) const {
  const auto first = std::ranges::lower_bound(layers, range.begin);
  const auto end = std::ranges::lower_bound(layers, range.end);
  Job part = *this;
  part.box = box.Planes(first - layers.begin(), end - first);
  part.layers = {first, end};
  return part;
}

std::vector<Job> Jobs::InLayers(Range range) const {
  std::vector<Job> parts;
  for (const Job& job : list) {
    if (const Job part = job.InLayers(range); part.box.bytes() != 0) parts.push_back(part);
  }
  return parts;
}

absl::StatusOr<Jobs> JobsFor(const PoolBody& from, const Selection& from_pages, const PoolBody& to,
                             const Selection& to_pages, std::span<const std::string> groups) {
  const int64_t prefix = to_pages.prefix;
  KVHAUL_RETURN_IF_ERROR(
      CheckTokenRange(from_pages.tokens, from_pages.prefix, to_pages.tokens, prefix));
  KVHAUL_ASSIGN_OR_RETURN(const LocalRoute route, to.routes.Between(from, to, groups));
  KVHAUL_ASSIGN_OR_RETURN(const auto end,
                          EndOf(route.to, to_pages, Role::kDestination, prefix, groups));
  KVHAUL_ASSIGN_OR_RETURN(const auto source,
                          EndOf(route.from, from_pages, Role::kSource, prefix, groups));
  KVHAUL_ASSIGN_OR_RETURN(Jobs jobs, StartJobs(route, from, to));
  jobs.tables.insert(jobs.tables.end(), {source, end});
  for (int piece = 0; piece < route.to->pieces(); ++piece) {
    jobs.list[piece].box = end->CopyFrom(*source, end->Whole(piece));
  }
  return jobs;
}

absl::StatusOr<Jobs> JobsFor(const PoolBody& from, const PlacedIndices& from_slots,
                             const PoolBody& to, const PlacedIndices& to_slots,
                             std::span<const std::string> groups) {
  KVHAUL_ASSIGN_OR_RETURN(const LocalRoute route, to.routes.Between(from, to, groups));
  KVHAUL_ASSIGN_OR_RETURN(const auto sources,
                          SlotTables::Of(*route.from, from_slots, Role::kSource));
  KVHAUL_ASSIGN_OR_RETURN(const auto destinations,
                          SlotTables::Of(*route.to, to_slots, Role::kDestination));
  KVHAUL_ASSIGN_OR_RETURN(Jobs jobs, StartJobs(route, from, to));
  KVHAUL_RETURN_IF_ERROR(UseGpu(from_slots.gpu, jobs));
  KVHAUL_RETURN_IF_ERROR(UseGpu(to_slots.gpu, jobs));
  jobs.tables.insert(jobs.tables.end(), {sources, destinations});
  for (int piece = 0; piece < route.to->pieces(); ++piece) {
    const SlotTable& source = sources->by_group.at(route.from->group(piece));
    const SlotTable& destination = destinations->by_group.at(route.to->group(piece));
    if (source.rows != destination.rows) {
      return Invalid("the source names ", source.rows, " slots, but the destination ",
                     destination.rows);
    }
    Job& job = jobs.list[piece];
    job.box = route.to->shape(piece);
    job.box.rows = source.rows;
    source.Guide(job.box.src = route.from->side(piece));
    destination.Guide(job.box.dst = route.to->side(piece));
    job.lookups.src.slots = source.lookup;
    job.lookups.dst.slots = destination.lookup;
  }
  return jobs;
}

std::vector<std::string> GroupNames(const Layout& layout, bool state) {
  std::vector<std::string> names;
  for (const Group& group : layout.groups) {
    if (group.state == state) names.push_back(group.name);
  }
  return names;
}

}  // namespace kvhaul::engine
