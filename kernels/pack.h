#ifndef KVHAUL_KERNELS_PACK_H_
#define KVHAUL_KERNELS_PACK_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "kernels/box.h"
#include "kernels/launch.h"

namespace kvhaul::kernels {

// Packs boxes into as few launches as their tables allow, and passes each on with the number of
// words that it uses, which is at most `max_words`.
void PackLaunches(std::span<const Box> boxes,
                  absl::FunctionRef<void(const LargeLaunch&, uint32_t words)> launch,
                  uint32_t max_words = LargeLaunch::kWords);

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_PACK_H_
