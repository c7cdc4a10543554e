// The simplest thing that kvhaul can move: one contiguous block of bytes.

#ifndef KVHAUL_CLI_BENCH_BLOCK_H_
#define KVHAUL_CLI_BENCH_BLOCK_H_

#include <cstdint>

#include "kvhaul/layout.h"
#include "kvhaul/pool.h"

namespace kvhaul::cli {

inline Layout BlockLayout(int64_t bytes) {
  const Field field = {.name = "block",
                       .dtype = DType::kUint8,
                       .page_stride = bytes,
                       .slot_stride = bytes,
                       .axes = {{.name = "byte", .total = bytes, .stride = 1}},
                       .planes = {{}}};
  return {.model = "kvhaul bench",
          .layers = 1,
          .groups = {{.name = "block", .pages = 1, .fields = {field}}}};
}

inline Selection WholeBlock() { return {.tokens = 1, .pages = {0}}; }

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_BLOCK_H_
