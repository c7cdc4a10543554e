// Where requests go in a rank's pool.

#ifndef KVHAUL_CLI_BENCH_PLACEMENT_H_
#define KVHAUL_CLI_BENCH_PLACEMENT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kvhaul/layout.h"
#include "kvhaul/pool.h"

namespace kvhaul::cli {

// The pages of a group, or its state slots, that a request of this length takes on one rank.
int64_t PagesNeeded(const Group& group, int64_t tokens);

// Scatters requests of these lengths over the shuffled pages of a pool that can hold them all.
// Table entries that lie before a window are -1.
std::vector<Selection> Place(const Layout& layout, std::span<const int64_t> lengths, uint64_t seed);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_PLACEMENT_H_
