#include "engine/cache/move.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace kvhaul::engine {
namespace {

// So that every job's part of the scratch memory allows the widest access.
int64_t RoomFor(const Job& job) { return (job.box.bytes() + 63) / 64 * 64; }

bool WritesWhatItReads(const kernels::Box& box) {
  absl::flat_hash_set<int64_t> read(box.rows);
  for (int64_t row = 0; row < box.rows; ++row) read.insert(box.src.RowOffset(row));
  for (int64_t row = 0; row < box.rows; ++row) {
    if (read.contains(box.dst.RowOffset(row))) return true;
  }
  return false;
}

// The jobs, with scratch memory in place of one of their sides.
std::vector<Job> Through(std::vector<Job> jobs, uintptr_t scratch, Role replaced) {
  for (Job& job : jobs) {
    const bool source = replaced == Role::kSource;
    kernels::Side& side = source ? job.box.src : job.box.dst;
    kernels::SideLookup& lookup = source ? job.lookups.src : job.lookups.dst;
    const bool looked_up = side.looked_up;
    side = job.box.Dense(scratch);
    side.looked_up = looked_up;
    lookup = {.slots = lookup.slots, .in_order = looked_up};
    scratch += RoomFor(job);
  }
  return jobs;
}

}  // namespace

bool MayOverlap(std::span<const Job> jobs) {
  const int32_t* checked = nullptr;  // A group's jobs share their tables.
  return std::ranges::any_of(jobs, [&](const Job& job) {
    const kernels::Box& box = job.box;
    if (box.src.looked_up || box.dst.looked_up) return true;
    return std::exchange(checked, box.dst.table) != box.dst.table && WritesWhatItReads(box);
  });
}

std::vector<Job> Round::Gathers(uintptr_t scratch) const {
  return Through(jobs, scratch, Role::kDestination);
}

std::vector<Job> Round::Scatters(uintptr_t scratch) const {
  return Through(jobs, scratch, Role::kSource);
}

std::vector<Round> RoundsOf(std::span<const Job> jobs, int64_t limit) {
  std::vector<Round> rounds;
  for (const Job& job : jobs) {
    const int64_t step =
        std::clamp<int64_t>(limit / job.box.Planes(0, 1).bytes(), 1, job.box.planes);
    for (int64_t first = 0; first < job.box.planes; first += step) {
      const int64_t last = std::min(first + step, job.box.planes) - 1;
      const Job part = job.InLayers({job.layers[first], job.layers[last] + 1});
      if (rounds.empty() || rounds.back().bytes > limit - RoomFor(part)) rounds.emplace_back();
      rounds.back().jobs.push_back(part);
      rounds.back().bytes += RoomFor(part);
    }
  }
  return rounds;
}

}  // namespace kvhaul::engine
