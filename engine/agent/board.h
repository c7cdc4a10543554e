#ifndef KVHAUL_ENGINE_AGENT_BOARD_H_
#define KVHAUL_ENGINE_AGENT_BOARD_H_

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/protocol/node.h"
#include "transport/memory/allocation.h"
#include "transport/memory/cuda.h"

namespace kvhaul::engine {

// Where a publisher's stream marks its progress, and the loop reads it.
//
// A captured graph cannot know its batch. So Begin leaves the number of the pass in device memory,
// and each mark copies that number, with its layer, into the pass's word in host memory. A replay
// of a finished pass changes nothing.
class Board {
 public:
  struct Pass {
    uint64_t number = 0;
    std::vector<std::pair<uint64_t, int64_t>> tokens_by_send;
    int layers = 0;  // That the loop has seen.
  };

  // Without a `gpu`, marks take effect at once. A pass is over when it reaches `layers`.
  static absl::StatusOr<std::unique_ptr<Board>> Create(std::optional<int> gpu, int layers);

  // For the publisher's thread.
  absl::StatusOr<uint64_t> Begin(cudaStream_t stream);
  absl::Status Mark(int layers, cudaStream_t stream);
  // Waits for the marks that are still queued. None may follow.
  void Finish() { current_pass_.reset(); }

  // For the loop.
  void Add(Pass pass) { passes_.push_back(std::move(pass)); }
  // Passes on what is new. Returns whether more is to come.
  bool Poll(Node& node);

 private:
  std::atomic_ref<uint64_t> WordOf(uint64_t pass) const;
  int LayersOf(const Pass& pass) const;
  absl::Status OnGpu(absl::FunctionRef<cudaError_t(uint64_t* current_pass)> launch) const;

  std::optional<int> gpu_;
  int layers_ = 0;
  std::unique_ptr<transport::Allocation> ring_;
  std::unique_ptr<transport::Allocation> current_pass_;
  uint64_t last_begun_ = 0;
  std::atomic<uint64_t> last_over_ = 0;
  std::deque<Pass> passes_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_BOARD_H_
