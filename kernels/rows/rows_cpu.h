#ifndef KVHAUL_KERNELS_ROWS_ROWS_CPU_H_
#define KVHAUL_KERNELS_ROWS_ROWS_CPU_H_

#include <cstdint>
#include <span>

#include "kernels/rows/job.h"

namespace kvhaul::kernels {

// On the calling thread. `slots` is as for ForEachLaunch.
void TranscodeOnCpu(const RowJob& job, std::span<const int32_t> slots);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_ROWS_ROWS_CPU_H_
