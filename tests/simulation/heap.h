// Measures the heap of the single-threaded program that links it, by replacing operator new.

#ifndef KVHAUL_TESTS_SIMULATION_HEAP_H_
#define KVHAUL_TESTS_SIMULATION_HEAP_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace kvhaul::simulation {

struct HeapGrowth {
  int64_t at_peak;
  int64_t at_end;
};

HeapGrowth MeasureHeap(absl::FunctionRef<void()> work);

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_HEAP_H_
