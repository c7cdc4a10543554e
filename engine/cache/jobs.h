// A local copy as boxes for the kernels. Making them checks the call, and touches no pool.

#ifndef KVHAUL_ENGINE_CACHE_JOBS_H_
#define KVHAUL_ENGINE_CACHE_JOBS_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/pool/pool_body.h"
#include "kernels/box.h"
#include "kernels/lookup.h"
#include "kvhaul/copy.h"

namespace kvhaul::engine {

struct Job {
  // Its part in some of the model's layers, which may have no plane.
  Job InLayers(Range range) const;

  kernels::Box box;
  std::span<const int> layers;  // Of its planes.
  Memory from = Memory::kHost;
  Memory to = Memory::kHost;
  kernels::Lookups lookups;
};

struct Jobs {
  std::vector<Job> InLayers(Range range) const;

  std::vector<Job> list;
  std::optional<int> gpu;                           // That runs them, or none for the CPU.
  std::vector<std::shared_ptr<const void>> tables;  // All that they borrow.
};

// Indices, and the GPU that they lie on.
struct PlacedIndices {
  Indices indices;
  std::optional<int> gpu;
};

absl::StatusOr<Jobs> JobsFor(const PoolBody& from, const Selection& from_pages, const PoolBody& to,
                             const Selection& to_pages, std::span<const std::string> groups);
absl::StatusOr<Jobs> JobsFor(const PoolBody& from, const PlacedIndices& from_slots,
                             const PoolBody& to, const PlacedIndices& to_slots,
                             std::span<const std::string> groups);

std::vector<std::string> GroupNames(const Layout& layout, bool state);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_JOBS_H_
