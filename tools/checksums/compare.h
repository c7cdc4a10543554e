#ifndef KVHAUL_TOOLS_CHECKSUMS_COMPARE_H_
#define KVHAUL_TOOLS_CHECKSUMS_COMPARE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace kvhaul::checksums {

struct PagePair {
  const uint64_t* sent = nullptr;
  const uint64_t* received = nullptr;
  size_t words = 0;
  bool differs = false;
};

// Sets `differs` in each of the pairs that do. They lie on the GPU, as their pages do.
cudaError_t MarkDiffering(PagePair* pairs, size_t count, cudaStream_t stream);

}  // namespace kvhaul::checksums

#endif  // KVHAUL_TOOLS_CHECKSUMS_COMPARE_H_
