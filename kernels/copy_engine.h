// Copies by the GPU's copy engines, which take no multiprocessor but cost microseconds a call.

#ifndef KVHAUL_KERNELS_COPY_ENGINE_H_
#define KVHAUL_KERNELS_COPY_ENGINE_H_

#include <cuda_runtime_api.h>

#include "kernels/box.h"

namespace kvhaul::kernels {

// With runs this long on average, an engine fills the bus.
inline constexpr int64_t kShortestEngineRun = 1 << 20;

// Whether the box has such runs.
bool SuitsEngine(const Box& box);

// Queues a call for each strip.
cudaError_t CopyByEngine(const Box& box, cudaStream_t stream);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_COPY_ENGINE_H_
