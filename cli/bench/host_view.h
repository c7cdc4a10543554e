#ifndef KVHAUL_CLI_BENCH_HOST_VIEW_H_
#define KVHAUL_CLI_BENCH_HOST_VIEW_H_

#include <cstdint>
#include <span>
#include <vector>

#include "cli/bench/check.h"
#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// A pool as the CPU sees it: a host pool itself, or a shadow of a device pool. The shadow is kept
// in step by plain cudaMemcpy, so that the check does not rest on the kernels that it checks.
class HostView {
 public:
  // The shadow lies in `scratch` as far as that reaches, and otherwise in memory of its own.
  explicit HostView(const Pool& pool, std::span<uint8_t> scratch = {});

  const HostBuffers& buffers() const { return buffers_; }

  // Both return once the bytes are there.
  Status Upload();
  Status Download();

 private:
  struct Shadow {
    void* device = nullptr;
    std::span<uint8_t> host;
  };

  std::span<uint8_t> Take(size_t bytes);
  std::vector<std::span<uint8_t>> View(const Buffers& buffers, Memory memory);

  std::span<uint8_t> scratch_;  // What is left of it.
  std::vector<std::vector<uint8_t>> owned_;
  std::vector<Shadow> shadows_;
  HostBuffers buffers_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_HOST_VIEW_H_
