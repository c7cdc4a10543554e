#include "kernels/copy_engine.h"

#include <algorithm>

#include "kernels/strips.h"

namespace kvhaul::kernels {
namespace {

constexpr int64_t kMaxPitch = INT32_MAX;  // cudaDeviceProp::memPitch.

cudaError_t CopyStrip(const Strip& strip, cudaStream_t stream) {
  const auto* src = reinterpret_cast<const char*>(strip.src);
  auto* dst = reinterpret_cast<char*>(strip.dst);
  const auto [least, most] = std::minmax(strip.src_stride, strip.dst_stride);
  if (strip.count > 1 && least >= strip.bytes && most <= kMaxPitch) {
    return cudaMemcpy2DAsync(dst, strip.dst_stride, src, strip.src_stride, strip.bytes, strip.count,
                             cudaMemcpyDefault, stream);
  }
  cudaError_t error = cudaSuccess;
  for (int64_t i = 0; i < strip.count && error == cudaSuccess; ++i) {
    error = cudaMemcpyAsync(dst + i * strip.dst_stride, src + i * strip.src_stride, strip.bytes,
                            cudaMemcpyDefault, stream);
  }
  return error;
}

bool RunsReach(const Box& box, int64_t bytes) { return box.bytes() >= bytes * CountRuns(box); }

}  // namespace

bool SuitsEngine(const Box& box) {
  if (box.bytes() < kShortestEngineRun) return false;
  // A few rows rule out a shuffled table, and spare the caller a walk over all of it.
  for (int64_t rows = 16; rows < box.rows; rows *= 16) {
    if (!RunsReach(box.Rows(0, rows), std::min(kShortestEngineRun, rows * box.row_bytes() / 2)))
      return false;
  }
  return RunsReach(box, kShortestEngineRun);
}

cudaError_t CopyByEngine(const Box& box, cudaStream_t stream) {
  cudaError_t error = cudaSuccess;
  ForEachStripWithinBuffers(box, [&](const Strip& strip) {
    if (error == cudaSuccess) error = CopyStrip(strip, stream);
  });
  return error;
}

}  // namespace kvhaul::kernels
