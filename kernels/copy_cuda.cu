// The one GPU copy kernel.
//
// All boxes of a launch are cut into equal tiles, whatever their row size, and each warp takes a
// tile. A tile touches at most 32 runs, so each lane works out where one of them lies, and the
// lanes then fetch the addresses that they need from each other. The page tables are read once for
// each run, not for each unit, and no thread waits at a barrier.

#include <algorithm>
#include <cstddef>
#include <utility>

#include "kernels/copy_cuda.h"
#include "kernels/launch.h"
#include "kernels/pack.h"

namespace kvhaul::kernels {
namespace {

constexpr uint32_t kAllLanes = 0xffffffff;
constexpr uint32_t kThreads = 256;
constexpr uint32_t kThreadsUnderQuota = 1024;

struct RunIndex {
  uint32_t plane;
  uint32_t row;
  uint32_t dims[kMaxDims];
};

__device__ __forceinline__ RunIndex Decompose(const PackedBox& box, uint32_t run) {
  RunIndex index;
#pragma unroll
  for (int d = kMaxDims - 1; d >= 0; --d) index.dims[d] = box.dims[d].Split(run);
  index.row = box.rows.Split(run);
  index.plane = run;
  return index;
}

__device__ __forceinline__ uintptr_t Locate(const PackedSide& side, const uint32_t* words,
                                            const RunIndex& index) {
  uintptr_t address = side.base;
  address += side.planes == PackedSide::kNoTable
                 ? index.plane * side.plane_stride
                 : reinterpret_cast<const uintptr_t*>(words + side.planes)[index.plane];
  uint32_t row = side.first_row + index.row;
  if (side.table != PackedSide::kNoTable) {
    uint32_t page = side.by_slot ? words[side.table + row] : row;
    row = side.page_rows.Split(page);
    address += (side.by_slot ? page : words[side.table + page]) * side.page_stride;
  }
  address += row * side.row_stride;
#pragma unroll
  for (int d = 0; d < kMaxDims; ++d) address += index.dims[d] * side.strides[d];
  return address;
}

template <typename Unit>
__device__ __forceinline__ void CopyTile(const PackedBox& box, const uint32_t* words,
                                         uint32_t tile) {
  const uint32_t lane = threadIdx.x % kWarpSize;
  const Divisor run_units = box.run_units;
  uint32_t first_run = tile * box.tile_units;
  const uint32_t units = min(box.tile_units, box.units - first_run);
  const uint32_t skipped = run_units.Split(first_run);

  // Lanes past the tile's last run repeat that one, so they stay within the tables.
  const uint32_t last_run = run_units.Divide(skipped + units - 1);
  const RunIndex index = Decompose(box, first_run + min(lane, last_run));
  const uintptr_t src_run = Locate(box.src, words, index);
  const uintptr_t dst_run = Locate(box.dst, words, index);

  const auto unit_at = [&](uintptr_t run_address, uint32_t step) {
    uint32_t run = skipped + step * kWarpSize + lane;
    const uint32_t within = run_units.Split(run);
    return reinterpret_cast<Unit*>(__shfl_sync(kAllLanes, run_address, run)) + within;
  };
  Unit values[kLoadsInFlight];
#pragma unroll
  for (uint32_t step = 0; step < kLoadsInFlight; ++step) {
    const Unit* from = unit_at(src_run, step);
    // Left unset, a value would stay live across tiles and spill.
    values[step] = step * kWarpSize + lane < units ? __ldcs(from) : Unit{};
  }
#pragma unroll
  for (uint32_t step = 0; step < kLoadsInFlight; ++step) {
    Unit* to = unit_at(dst_run, step);
    if (step * kWarpSize + lane < units) __stcs(to, values[step]);
  }
}

// The launches of one copy are independent, so from Hopper on they overlap. Each ends only after
// the one before it, which keeps the stream's order for what follows.
__device__ __forceinline__ void LetNextLaunchStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ void OutlastPreviousLaunch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

bool CanOverlapLaunches() {
  int device = 0;
  int major = 0;
  return cudaGetDevice(&device) == cudaSuccess &&
         cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device) == cudaSuccess &&
         major >= 9;
}

template <typename Arguments>
__global__ void __launch_bounds__(kThreadsUnderQuota, 1)
    CopyKernel(const __grid_constant__ Arguments arguments) {
  const LaunchHead& head = arguments.head;
  const uint32_t warps_in_block = blockDim.x / kWarpSize;
  // The shuffle shows the compiler that all lanes agree.
  const uint32_t warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  LetNextLaunchStart();
  uint32_t b = 0;
  for (uint32_t tile = blockIdx.x * warps_in_block + warp; tile < head.tiles;
       tile += gridDim.x * warps_in_block) {
    while (b + 1 < head.box_count && tile >= head.boxes[b + 1].first_tile) ++b;
    const PackedBox& box = head.boxes[b];
    const uint32_t own_tile = tile - box.first_tile;
    if (box.unit_bytes == 16) {
      CopyTile<uint4>(box, arguments.words, own_tile);
    } else if (box.unit_bytes == 8) {
      CopyTile<uint2>(box, arguments.words, own_tile);
    } else if (box.unit_bytes == 4) {
      CopyTile<uint32_t>(box, arguments.words, own_tile);
    } else if (box.unit_bytes == 2) {
      CopyTile<uint16_t>(box, arguments.words, own_tile);
    } else {
      CopyTile<uint8_t>(box, arguments.words, own_tile);
    }
  }
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) OutlastPreviousLaunch();
}

// A small launch is a prefix of a large one, and CUDA copies only what the kernel declares.
cudaError_t Start(const LargeLaunch& launch, uint32_t words, cudaStream_t stream, int block_quota,
                  bool overlap) {
  static_assert(offsetof(SmallLaunch, words) == offsetof(LargeLaunch, words));
  const uint32_t threads = block_quota > 0 ? kThreadsUnderQuota : kThreads;
  const uint32_t warps = threads / kWarpSize;
  uint32_t blocks = (launch.head.tiles + warps - 1) / warps;
  if (block_quota > 0) blocks = std::min<uint32_t>(blocks, block_quota);
  const void* kernel = words <= SmallLaunch::kWords
                           ? reinterpret_cast<const void*>(CopyKernel<SmallLaunch>)
                           : reinterpret_cast<const void*>(CopyKernel<LargeLaunch>);
  void* argument = const_cast<LargeLaunch*>(&launch);
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {blocks, threads, 0, stream, &early, overlap ? 1U : 0U};
  return cudaLaunchKernelExC(&config, kernel, &argument);
}

}  // namespace

cudaError_t CopyOnGpu(std::span<const Box> boxes, cudaStream_t stream, int block_quota) {
  cudaError_t error = cudaSuccess;
  bool first = true;
  PackLaunches(boxes, [&](const LargeLaunch& launch, uint32_t words) {
    // Overlapping launches would exceed a quota.
    const bool overlap = !std::exchange(first, false) && block_quota == 0 && CanOverlapLaunches();
    if (error == cudaSuccess) error = Start(launch, words, stream, block_quota, overlap);
  });
  return error;
}

cudaError_t LoadGpuKernels() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, CopyKernel<SmallLaunch>);
  if (error != cudaSuccess) return error;
  return cudaFuncGetAttributes(&attributes, CopyKernel<LargeLaunch>);
}

}  // namespace kvhaul::kernels
