// The one GPU copy kernel.
//
// All boxes of a launch are cut into equal tiles, whatever their row size, and each warp takes a
// tile. A tile touches at most 32 runs, so each lane works out where one of them lies, and the
// lanes then fetch the addresses that they need from each other. The page tables are read once for
// each run, not for each unit, and no thread waits at a barrier while it copies.

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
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

// One thread's share of a checksum.
struct Tally {
  template <typename Unit>
  __device__ __forceinline__ void Add(uint32_t offset, Unit value) {
    if constexpr (sizeof(Unit) < 8) {
      sum.Add(offset, value);
    } else {
      sum.AddWord(offset / 8, value.x, value.y);
    }
    if constexpr (sizeof(Unit) == 16) sum.AddWord(offset / 8 + 1, value.z, value.w);
  }

  Packed packed;
  Checksum sum;
};

struct NoLookups {};

// With a tally, it sums the units on their way through the registers.
template <typename Unit, uint32_t kSteps, typename Tables, typename... Tallies>
__device__ __forceinline__ void CopyInSteps(const PackedBox& box, const uint32_t* words,
                                            uint32_t tile, const Tables& lookups,
                                            Tallies&... tally) {
  constexpr bool kLooksUp = std::is_same_v<Tables, Lookups>;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const Divisor run_units = box.run_units;
  uint32_t first_run = tile * box.tile_units;
  const uint32_t units = min(box.tile_units, box.units - first_run);
  const uint32_t skipped = run_units.Split(first_run);

  // Lanes past the tile's last run repeat that one, so they stay within the tables.
  const uint32_t last_run = run_units.Divide(skipped + units - 1);
  const RunIndex index = Decompose(box, first_run + min(lane, last_run));
  uintptr_t src_run = Locate(box.src, words, index);
  uintptr_t dst_run = Locate(box.dst, words, index);
  if constexpr (kLooksUp) lookups.Apply(box, index.row, src_run, dst_run);
  const auto is_copied = [&](uint32_t step, const Unit* at) {
    return step * kWarpSize + lane < units &&
           !(kLooksUp && IsSkipped(reinterpret_cast<uintptr_t>(at)));
  };

  const auto unit_at = [&](uintptr_t run_address, uint32_t step) {
    uint32_t run = skipped + step * kWarpSize + lane;
    const uint32_t within = run_units.Split(run);
    return reinterpret_cast<Unit*>(__shfl_sync(kAllLanes, run_address, run)) + within;
  };
  Unit values[kSteps];
#pragma unroll
  for (uint32_t step = 0; step < kSteps; ++step) {
    const Unit* from = unit_at(src_run, step);
    // Left unset, a value would stay live across tiles and spill.
    values[step] = is_copied(step, from) ? __ldcs(from) : Unit{};
  }
#pragma unroll
  for (uint32_t step = 0; step < kSteps; ++step) {
    Unit* to = unit_at(dst_run, step);
    if (is_copied(step, to)) __stcs(to, values[step]);
    // A unit past the end is 0, and adds nothing.
    (tally.Add(reinterpret_cast<uintptr_t>(tally.packed.is_source ? unit_at(src_run, step) : to) -
                   tally.packed.slot,
               values[step]),
     ...);
  }
}

// A transposition has one unit for each lane, and would spend much of its time on idle steps.
template <typename Unit, typename Tables, typename... Tallies>
__device__ __forceinline__ void CopyTile(const PackedBox& box, const uint32_t* words, uint32_t tile,
                                         const Tables& lookups, Tallies&... tally) {
  if (box.tile_units == kWarpSize) {
    CopyInSteps<Unit, 1>(box, words, tile, lookups, tally...);
  } else {
    CopyInSteps<Unit, kLoadsInFlight>(box, words, tile, lookups, tally...);
  }
}

template <typename Tables, typename... Tallies>
__device__ __forceinline__ void CopyTiles(const LaunchHead& head, const uint32_t* words,
                                          const Tables& lookups, Tallies&... tally) {
  const uint32_t warps_in_block = blockDim.x / kWarpSize;
  // The shuffle shows the compiler that all lanes agree.
  const uint32_t warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  uint32_t b = 0;
  for (uint32_t tile = blockIdx.x * warps_in_block + warp; tile < head.tiles;
       tile += gridDim.x * warps_in_block) {
    while (b + 1 < head.box_count && tile >= head.boxes[b + 1].first_tile) ++b;
    const PackedBox& box = head.boxes[b];
    const uint32_t own_tile = tile - box.first_tile;
    if (box.unit_bytes == 16) {
      CopyTile<uint4>(box, words, own_tile, lookups, tally...);
    } else if (box.unit_bytes == 8) {
      CopyTile<uint2>(box, words, own_tile, lookups, tally...);
    } else if (box.unit_bytes == 4) {
      CopyTile<uint32_t>(box, words, own_tile, lookups, tally...);
    } else if (box.unit_bytes == 2) {
      CopyTile<uint16_t>(box, words, own_tile, lookups, tally...);
    } else {
      CopyTile<uint8_t>(box, words, own_tile, lookups, tally...);
    }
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
  LetNextLaunchStart();
  CopyTiles(arguments.head, arguments.words, NoLookups{});
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) OutlastPreviousLaunch();
}

template <typename Arguments>
__global__ void __launch_bounds__(kThreadsUnderQuota, 1)
    LookUpAndCopyKernel(const __grid_constant__ Arguments arguments,
                        const __grid_constant__ Lookups lookups) {
  CopyTiles(arguments.head, arguments.words, lookups);
}

template <typename Arguments>
__global__ void __launch_bounds__(kThreads)
    CopyAndSumKernel(const __grid_constant__ Arguments arguments, const Summing summing) {
  __shared__ uint64_t of_warp[kThreads / kWarpSize];
  Tally tally{summing.packed};
  CopyTiles(arguments.head, arguments.words, NoLookups{}, tally);
  uint64_t sum = tally.sum.value();
  for (uint32_t gap = kWarpSize / 2; gap > 0; gap /= 2)
    sum += __shfl_down_sync(kAllLanes, sum, gap);
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  sum = summing.first ? 0 : summing.block_sums[blockIdx.x];
  for (const uint64_t share : of_warp) sum += share;
  summing.block_sums[blockIdx.x] = sum;
}

// A small launch is a prefix of a large one, and CUDA copies only what the kernel declares.
const void* KernelFor(uint32_t words, bool sums) {
  static_assert(offsetof(SmallLaunch, words) == offsetof(LargeLaunch, words));
  const bool small = words <= SmallLaunch::kWords;
  if (sums) {
    return small ? reinterpret_cast<const void*>(CopyAndSumKernel<SmallLaunch>)
                 : reinterpret_cast<const void*>(CopyAndSumKernel<LargeLaunch>);
  }
  return small ? reinterpret_cast<const void*>(CopyKernel<SmallLaunch>)
               : reinterpret_cast<const void*>(CopyKernel<LargeLaunch>);
}

const void* LookupKernelFor(uint32_t words) {
  static_assert(offsetof(LookupLaunch, words) == offsetof(LargeLaunch, words));
  return words <= SmallLaunch::kWords
             ? reinterpret_cast<const void*>(LookUpAndCopyKernel<SmallLaunch>)
             : reinterpret_cast<const void*>(LookUpAndCopyKernel<LookupLaunch>);
}

uint32_t BlocksFor(const LargeLaunch& launch, uint32_t threads) {
  const uint32_t warps = threads / kWarpSize;
  return (launch.head.tiles + warps - 1) / warps;
}

cudaError_t Start(const void* kernel, const LargeLaunch& launch, const Lookups* lookups,
                  cudaStream_t stream, int block_quota, bool overlap) {
  const uint32_t threads = block_quota > 0 ? kThreadsUnderQuota : kThreads;
  uint32_t blocks = BlocksFor(launch, threads);
  if (block_quota > 0) blocks = std::min<uint32_t>(blocks, block_quota);
  std::array<void*, 2> arguments = {const_cast<LargeLaunch*>(&launch),
                                    const_cast<Lookups*>(lookups)};
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {blocks, threads, 0, stream, &early, overlap ? 1U : 0U};
  return cudaLaunchKernelExC(&config, kernel, arguments.data());
}

}  // namespace

cudaError_t CopyOnGpu(std::span<const Box> boxes, cudaStream_t stream, int block_quota) {
  cudaError_t error = cudaSuccess;
  bool first = true;
  PackLaunches(boxes, [&](const LargeLaunch& launch, uint32_t words) {
    // Overlapping launches would exceed a quota.
    const bool overlap = !std::exchange(first, false) && block_quota == 0 && CanOverlapLaunches();
    if (error == cudaSuccess)
      error = Start(KernelFor(words, false), launch, nullptr, stream, block_quota, overlap);
  });
  return error;
}

cudaError_t CopyOnGpu(std::span<const Box> boxes, const Lookups& lookups, cudaStream_t stream,
                      int block_quota) {
  cudaError_t error = cudaSuccess;
  const auto start = [&](const LargeLaunch& launch, uint32_t words) {
    if (error != cudaSuccess) return;
    error = Start(LookupKernelFor(words), launch, &lookups, stream, block_quota, /*overlap=*/false);
  };
  PackLaunches(boxes, start, LookupLaunch::kWords);
  return error;
}

cudaError_t CopyAndSumOnGpu(std::span<const Box> boxes, Packed packed, BlockSums& sums,
                            cudaStream_t stream) {
  sums = {};
  cudaError_t error = cudaSuccess;
  Summing summing = {packed, sums.of_block.data(), true};
  PackLaunches(boxes, [&](const LargeLaunch& launch, uint32_t words) {
    if (error != cudaSuccess) return;
    const uint32_t blocks = std::min<uint32_t>(BlocksFor(launch, kThreads), sums.of_block.size());
    std::array<void*, 2> arguments = {const_cast<LargeLaunch*>(&launch), &summing};
    error = cudaLaunchKernel(KernelFor(words, true), blocks, kThreads, arguments.data(), 0, stream);
    summing.first = false;
  });
  return error;
}

cudaError_t LoadGpuKernels() {
  cudaError_t error = cudaSuccess;
  for (const uint32_t words : {SmallLaunch::kWords, LargeLaunch::kWords}) {
    for (const void* kernel :
         {KernelFor(words, false), KernelFor(words, true), LookupKernelFor(words)}) {
      cudaFuncAttributes attributes;
      if (error == cudaSuccess) error = cudaFuncGetAttributes(&attributes, kernel);
    }
  }
  return error;
}

}  // namespace kvhaul::kernels
