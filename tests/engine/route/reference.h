// What a transfer should do, element by element, from the formula in kvhaul/layout.h alone.

#ifndef KVHAUL_TESTS_ENGINE_ROUTE_REFERENCE_H_
#define KVHAUL_TESTS_ENGINE_ROUTE_REFERENCE_H_

#include <cstdint>
#include <vector>

#include "kvhaul/layout.h"
#include "kvhaul/pool.h"

namespace kvhaul::testing {

// One rank's pool, and a request in it.
struct Rank {
  Layout layout;
  Selection selection;
  std::vector<int64_t> kv_buffers;  // Offsets in an arena.
  std::vector<int64_t> state_buffers;
};

// A slot's worth of a request.
struct Row {
  int64_t position;  // In the whole request.
  bool live;         // Neither in the prefix nor outside the window.
};

// The rows that this rank holds, in the order of its table.
std::vector<Row> HeldRows(const Group& group, const Selection& selection);

// Gives each live element of the rank a value that depends only on its place in the unsharded
// cache. Done to a source, this makes a request; done to a destination, it is the copy. Returns the
// number of bytes written.
int64_t WriteLiveElements(const Rank& rank, std::vector<uint8_t>& arena);

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_ENGINE_ROUTE_REFERENCE_H_
