// Copies within one pool, where a slot may be both read and written. They go through scratch memory
// a few layers at a time, which costs the same for a shift, a swap or any other permutation.

#ifndef KVHAUL_ENGINE_CACHE_MOVE_H_
#define KVHAUL_ENGINE_CACHE_MOVE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/jobs.h"

namespace kvhaul::engine {

bool MayOverlap(std::span<const Job> jobs);

// Jobs whose sources are all read before any of their destinations is written.
struct Round {
  // Into scratch memory of `bytes`, and out of it.
  std::vector<Job> Gathers(uintptr_t scratch) const;
  std::vector<Job> Scatters(uintptr_t scratch) const;

  std::vector<Job> jobs;
  int64_t bytes = 0;
};

// Each has at most `limit` bytes, or one plane.
std::vector<Round> RoundsOf(std::span<const Job> jobs, int64_t limit);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_MOVE_H_
