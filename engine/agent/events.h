#ifndef KVHAUL_ENGINE_AGENT_EVENTS_H_
#define KVHAUL_ENGINE_AGENT_EVENTS_H_

#include <deque>
#include <map>
#include <vector>

#include "engine/protocol/io.h"
#include "transport/memory/cuda.h"

namespace kvhaul::engine {

// CUDA events that the loop waits for. It polls them, since a wait queued on a stream would hold up
// every other transfer there. Only the oldest of each stream needs asking.
class Events {
 public:
  bool empty() const { return by_stream_.empty(); }

  // Without an event, `done` waits only for those before it.
  void Add(cudaStream_t stream, transport::CudaEvent event, Done done) {
    by_stream_[stream].push_back({std::move(event), std::move(done)});
  }

  void Poll() {
    std::vector<std::pair<Done, absl::Status>> over;
    for (auto& [stream, waits] : by_stream_) {
      for (; !waits.empty(); waits.pop_front()) {
        const transport::CudaEvent& event = waits.front().event;
        std::optional<absl::Status> status =
            event == nullptr ? absl::OkStatus() : transport::PollEvent(event);
        if (!status) break;
        over.emplace_back(std::move(waits.front().done), *std::move(status));
      }
    }
    std::erase_if(by_stream_, [](const auto& entry) { return entry.second.empty(); });
    for (auto& [done, status] : over) std::exchange(done, nullptr)(std::move(status));
  }

 private:
  struct Wait {
    transport::CudaEvent event;
    Done done;
  };

  std::map<cudaStream_t, std::deque<Wait>> by_stream_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_EVENTS_H_
