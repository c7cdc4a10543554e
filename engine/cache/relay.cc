#include "engine/cache/relay.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "kernels/copy_cuda.h"
#include "kernels/copy_engine.h"

namespace kvhaul::engine {
namespace {

using kernels::Box;
using transport::AwaitEvent;
using transport::CudaStatus;

constexpr int64_t kAlignment = 256;

// None unless they are long.
std::vector<Range> SourceRuns(const Box& box) {
  Box to_ring = box;
  to_ring.dst = box.Dense(0);
  const int64_t row_bytes = box.row_bytes();
  const size_t most_runs = box.rows * row_bytes / kernels::kShortestEngineRun;
  if (most_runs == 0 || to_ring.Coalesced().run_bytes != row_bytes) return {};
  std::vector<Range> runs;
  int64_t next = 0;
  for (int64_t row = 0; row < box.rows; ++row) {
    const int64_t offset = box.src.RowOffset(row);
    if (row == 0 || offset != next) {
      if (runs.size() == most_runs) return {};
      runs.push_back({row, row});
    }
    ++runs.back().end;
    next = offset + row_bytes;
  }
  return runs;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Relay>> Relay::Create(int gpu) {
  auto relay = std::make_unique<Relay>();
  KVHAUL_ASSIGN_OR_RETURN(relay->ring_,
                          transport::Allocation::OnGpu(gpu, relay->emptied_.size() * kSlotBytes));
  for (transport::CudaStream& bus : relay->buses_) {
    KVHAUL_ASSIGN_OR_RETURN(bus, transport::NewStream());
  }
  return relay;
}

std::vector<Relay::Load> Relay::Pick(std::vector<Job>& jobs) {
  std::vector<Load> loads;
  std::erase_if(jobs, [&](const Job& job) {
    if (job.from != Memory::kPinned || job.to != Memory::kDevice || !job.lookups.empty())
      return false;
    std::vector<Range> runs = SourceRuns(job.box);
    if (runs.empty()) return false;
    loads.push_back({job, std::move(runs)});
    return true;
  });
  return loads;
}

absl::Status Relay::Follow(Stream stream) {
  KVHAUL_ASSIGN_OR_RETURN(const transport::CudaEvent queued, transport::RecordEvent(stream));
  for (const transport::CudaStream& bus : buses_)
    KVHAUL_RETURN_IF_ERROR(AwaitEvent(queued, bus.get()));
  return absl::OkStatus();
}

absl::Status Relay::Run(std::span<const Load> loads, Range layers, Stream stream) {
  for (const auto& [job, runs] : loads) {
    const Box box = job.InLayers(layers).box;
    const int64_t rows_in_slot = kSlotBytes / box.row_bytes();
    for (int64_t plane = 0; plane < box.planes; ++plane) {
      for (const Range run : runs) {
        for (int64_t row = run.begin; row < run.end; row += rows_in_slot) {
          KVHAUL_RETURN_IF_ERROR(
              Add(box.Planes(plane, 1).Rows(row, std::min(rows_in_slot, run.end - row)), stream));
        }
      }
    }
  }
  return Flush(stream);
}

absl::Status Relay::Add(Box run, Stream stream) {
  if (batch_.bytes + run.bytes() > kSlotBytes) KVHAUL_RETURN_IF_ERROR(Flush(stream));
  const uintptr_t place = ring_->region().address + slot_ * kSlotBytes + batch_.bytes;
  batch_.sources.push_back(reinterpret_cast<const void*>(run.src.Plane(0) + run.src.RowOffset(0)));
  batch_.places.push_back(reinterpret_cast<void*>(place));
  batch_.sizes.push_back(run.bytes());
  batch_.bytes += (run.bytes() + kAlignment - 1) / kAlignment * kAlignment;
  run.src = run.Dense(place);
  batch_.scatters.push_back(run);
  return absl::OkStatus();
}

absl::Status Relay::Flush(Stream stream) {
  const Batch batch = std::exchange(batch_, {});
  if (batch.bytes == 0) return absl::OkStatus();
  if (emptied_[slot_] != nullptr) KVHAUL_RETURN_IF_ERROR(AwaitEvent(emptied_[slot_], bus()));
  // Separate calls would each wait for the one before, with the bus idle in between.
  cudaMemcpyAttributes in_order = {.srcAccessOrder = cudaMemcpySrcAccessOrderStream,
                                   .flags = cudaMemcpyFlagPreferOverlapWithCompute};
  size_t from_first = 0;
  KVHAUL_RETURN_IF_ERROR(
      CudaStatus(cudaMemcpyBatchAsync(batch.places.data(), batch.sources.data(), batch.sizes.data(),
                                      batch.sizes.size(), &in_order, &from_first, 1, bus()),
                 "to queue a copy"));
  KVHAUL_ASSIGN_OR_RETURN(const transport::CudaEvent fetched, transport::RecordEvent(bus()));
  KVHAUL_RETURN_IF_ERROR(AwaitEvent(fetched, stream));
  KVHAUL_RETURN_IF_ERROR(CudaStatus(kernels::CopyOnGpu(batch.scatters, stream), "to queue a copy"));
  KVHAUL_ASSIGN_OR_RETURN(emptied_[slot_], transport::RecordEvent(stream));
  slot_ = (slot_ + 1) % emptied_.size();
  return absl::OkStatus();
}

}  // namespace kvhaul::engine
