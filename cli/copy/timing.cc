#include "cli/copy/timing.h"

#include <chrono>
#include <future>
#include <vector>

#include "base/status_macros.h"
#include "cli/bench/cuda_handles.h"
#include "cli/bench/median.h"

namespace kvhaul::cli {
namespace {

constexpr int kRepetitions = 5;

Result<double> SecondsOfCall(Work work, int repetition) {
  const auto start = std::chrono::steady_clock::now();
  KVHAUL_RETURN_IF_ERROR(work(repetition));
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Holds back what is queued on a stream from Close to the end of the gate's scope.
class Gate {
 public:
  explicit Gate(Stream stream) : stream_(stream) {}
  ~Gate() {
    open_.set_value();
    cudaStreamSynchronize(stream_);
  }

  Status Close() { return CudaStatus(cudaLaunchHostFunc(stream_, Hold, this), "holding a stream"); }

 private:
  // Bounded, because a launch blocks once the stream's queue is full.
  static void Hold(void* gate) {
    static_cast<Gate*>(gate)->opened_.wait_for(std::chrono::milliseconds(100));
  }

  Stream stream_;
  std::promise<void> open_;
  std::future<void> opened_ = open_.get_future();
};

}  // namespace

Result<Timing> TimeOnHost(Work work) {
  KVHAUL_RETURN_IF_ERROR(work(0));
  std::vector<double> calls(kRepetitions);
  for (int i = 0; i < kRepetitions; ++i) {
    KVHAUL_ASSIGN_OR_RETURN(calls[i], SecondsOfCall(work, i + 1));
  }
  return Timing{Median(calls), Median(calls)};
}

Result<Timing> TimeOnGpu(Stream stream, Work work) {
  KVHAUL_RETURN_IF_ERROR(work(0));  // Loading a kernel may wait for the GPU, so no gate yet.
  std::vector<double> calls(kRepetitions);
  std::vector<OwnedEvent> events(kRepetitions + 1);
  {
    Gate gate(stream);
    KVHAUL_RETURN_IF_ERROR(gate.Close());
    KVHAUL_RETURN_IF_ERROR(work(1));  // Wakes the GPU.
    KVHAUL_ASSIGN_OR_RETURN(events[0], RecordEvent(stream));
    for (int i = 0; i < kRepetitions; ++i) {
      KVHAUL_ASSIGN_OR_RETURN(calls[i], SecondsOfCall(work, i + 2));
      KVHAUL_ASSIGN_OR_RETURN(events[i + 1], RecordEvent(stream));
    }
  }
  std::vector<double> seconds(kRepetitions);
  for (int i = 0; i < kRepetitions; ++i) {
    KVHAUL_ASSIGN_OR_RETURN(seconds[i], SecondsBetween(events[i], events[i + 1]));
  }
  return Timing{Median(seconds), Median(calls)};
}

}  // namespace kvhaul::cli
