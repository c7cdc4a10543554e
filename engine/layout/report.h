// The status report of a layout, or of a pool over it.

#ifndef KVHAUL_ENGINE_LAYOUT_REPORT_H_
#define KVHAUL_ENGINE_LAYOUT_REPORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/pool.h"

namespace kvhaul::engine {

struct PoolFacts {
  std::string_view name;
  std::vector<Memory> memory;  // By group.
};

std::string_view NameOf(Memory memory);

// `pool` is null for a layout alone.
std::string TextReport(const Layout& layout, const PoolFacts* pool);
std::string JsonReport(const Layout& layout, const PoolFacts* pool);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LAYOUT_REPORT_H_
