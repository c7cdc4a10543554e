// The cache lines in which the CPU copy moves bytes.

#ifndef KVHAUL_KERNELS_LINES_CPU_H_
#define KVHAUL_KERNELS_LINES_CPU_H_

#include <cstdint>

namespace kvhaul::kernels {

inline constexpr int64_t kLine = 64;
inline constexpr int64_t kHalfLine = kLine / 2;

inline bool CanMoveLines() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("prfchw");
}

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_LINES_CPU_H_
