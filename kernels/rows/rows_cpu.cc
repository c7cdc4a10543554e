#include "kernels/rows/rows_cpu.h"

#include "kernels/rows/transcode.h"

namespace kvhaul::kernels {
namespace {

struct OneThread {
  static uint32_t Max(uint32_t own) { return own; }

  uint32_t lane = 0;
  uint32_t lanes = 1;
};

}  // namespace

// Flattened, so that an element costs no call.
[[gnu::flatten]] void TranscodeOnCpu(const RowJob& job, std::span<const int32_t> slots) {
  ForEachLaunch(job, slots, [](const RowLaunch& launch) {
    for (uint32_t block = 0; block < launch.blocks; ++block) Transcode(launch, block, OneThread{});
  });
}

}  // namespace kvhaul::kernels
