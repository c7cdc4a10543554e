#ifndef KVHAUL_TRANSPORT_NCCL_PIPE_H_
#define KVHAUL_TRANSPORT_NCCL_PIPE_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "absl/functional/any_invocable.h"
#include "transport/memory/allocation.h"
#include "transport/memory/cuda.h"
#include "transport/nccl/library.h"

namespace kvhaul::transport {

// One direction of a two-rank NCCL communicator, on a thread of its own, since setting it up and
// aborting it take long. NCCL's calls are ordered and untagged, so both ends must move the same
// sizes in the same order.
class NcclPipe {
 public:
  enum class End : uint8_t { kSending, kReceiving };
  using Done = absl::AnyInvocable<void(absl::StatusOr<size_t>)>;

  // The receiving end makes the id and tells the other.
  static absl::StatusOr<std::string> NewId();

  NcclPipe(std::string id, End end, int gpu);
  // Aborts what is under way, and returns when no kernel is left and every `done` has run.
  ~NcclPipe();

  // From any thread. `done` runs on the pipe's.
  void Move(Region on_gpu, Done done);

 private:
  struct Operation {
    Region region;
    Done done;
    CudaEvent event;
  };

  void Run();
  absl::Status Serve();
  absl::Status Join();
  absl::Status Issue(Operation& operation);
  absl::Status Settle(ncclResult_t result, std::string_view doing);
  // Moves what is queued to `taken_`, first waiting for some if it is empty.
  absl::Status TakeQueued();

  const std::string id_;
  const End end_;
  const int gpu_;
  const Nccl* nccl_ = nullptr;
  ncclComm_t communicator_ = nullptr;
  CudaStream stream_;
  std::deque<Operation> taken_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Operation> queued_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_NCCL_PIPE_H_
