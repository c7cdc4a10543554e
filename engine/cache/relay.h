#ifndef KVHAUL_ENGINE_CACHE_RELAY_H_
#define KVHAUL_ENGINE_CACHE_RELAY_H_

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "engine/cache/jobs.h"
#include "transport/memory/allocation.h"
#include "transport/memory/cuda.h"

namespace kvhaul::engine {

// Loads rows that lie together in pinned memory into scattered slots of the current GPU. The copy
// engine brings them into a ring there, and a short kernel takes them on. So the bus stays full
// from one layer to the next, which kernels that read across it, one after another, cannot keep up.
class Relay {
 public:
  static constexpr int64_t kSlotBytes = int64_t{8} << 20;

  struct Load {
    Job job;
    std::vector<Range> runs;  // Of rows that follow one another in the source.
  };

  static absl::StatusOr<std::unique_ptr<Relay>> Create(int gpu);

  // Takes out the jobs whose runs are long enough.
  static std::vector<Load> Pick(std::vector<Job>& jobs);

  // Later loads read their source only after the work that is now queued on the stream.
  absl::Status Follow(Stream stream);
  // Queues the loads' part in these layers, which lands in the stream's order.
  absl::Status Run(std::span<const Load> loads, Range layers, Stream stream);

 private:
  // What is bound for the slot that is being filled.
  struct Batch {
    std::vector<const void*> sources;
    std::vector<void*> places;
    std::vector<size_t> sizes;
    std::vector<kernels::Box> scatters;
    int64_t bytes = 0;
  };

  absl::Status Add(kernels::Box run, Stream stream);
  absl::Status Flush(Stream stream);
  Stream bus() const { return buses_[slot_ % buses_.size()].get(); }

  std::unique_ptr<transport::Allocation> ring_;
  std::array<transport::CudaEvent, 4> emptied_;  // By slot.
  // One runs a copy while the other records an event or waits for one.
  std::array<transport::CudaStream, 2> buses_;

  size_t slot_ = 0;  // That is being filled.
  Batch batch_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_CACHE_RELAY_H_
