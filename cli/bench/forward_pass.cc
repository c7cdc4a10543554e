#include "cli/bench/forward_pass.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "cli/bench/clock.h"
#include "cli/bench/model_kernels.h"

namespace kvhaul::cli {

int LayersOfPass(const Layout& layout) {
  if (layout.last_stage) return layout.layers;
  int end = 1;
  for (const Group& group : layout.groups) {
    for (const Field& field : group.fields) {
      if (!field.planes.empty()) end = std::max(end, field.planes.back().layer + 1);
    }
  }
  return end;
}

Result<ForwardPass> ForwardPass::Create(Agent& agent, const Pool& pool,
                                        std::chrono::nanoseconds time, bool spin) {
  KVHAUL_ASSIGN_OR_RETURN(Publisher publisher, agent.NewPublisher(pool));
  ForwardPass pass(std::move(publisher), pool.layout(), time, spin);
  if (*pool.memory() != Memory::kHost) {
    KVHAUL_ASSIGN_OR_RETURN(pass.stream_, NewStream());
  }
  if (spin) KVHAUL_RETURN_IF_ERROR(CudaStatus(Spin(0, pass.stream_.get()), "loading a kernel"));
  return pass;
}

ForwardPass::ForwardPass(Publisher publisher, const Layout& layout, std::chrono::nanoseconds time,
                         bool spin)
    : publisher_(std::move(publisher)),
      layers_(LayersOfPass(layout)),
      layer_time_(time / layout.layers),
      spin_(spin) {}

Result<Interval> ForwardPass::Run(const Publisher::Entry& request, std::vector<int64_t>& call_ns) {
  Interval pass = {.start_ns = NowNs()};
  KVHAUL_RETURN_IF_ERROR(publisher_.Begin({&request, 1}, stream_.get()));
  KVHAUL_ASSIGN_OR_RETURN(pass.end_ns,
                          spin_ ? SpinThroughLayers(call_ns) : SleepThroughLayers(call_ns));
  return pass;
}

Status ForwardPass::Publish(int layer, std::vector<int64_t>& call_ns) {
  const int64_t start = NowNs();
  Status status = publisher_.Publish(layer, stream_.get());
  call_ns.push_back(NowNs() - start);
  return status;
}

Result<int64_t> ForwardPass::SpinThroughLayers(std::vector<int64_t>& call_ns) {
  OwnedEvent finished;
  for (int layer = 0; layer < layers_; ++layer) {
    KVHAUL_RETURN_IF_ERROR(CudaStatus(Spin(layer_time_.count(), stream_.get()), "spinning"));
    if (layer + 1 == layers_) {
      KVHAUL_ASSIGN_OR_RETURN(finished, RecordEvent(stream_.get()));
    }
    KVHAUL_RETURN_IF_ERROR(Publish(layer, call_ns));
  }
  KVHAUL_RETURN_IF_ERROR(Await(finished));
  return NowNs();
}

Result<int64_t> ForwardPass::SleepThroughLayers(std::vector<int64_t>& call_ns) {
  const Clock::time_point start = Clock::now();
  int64_t finished = 0;
  for (int layer = 0; layer < layers_; ++layer) {
    std::this_thread::sleep_until(start + (layer + 1) * layer_time_);
    finished = NowNs();
    KVHAUL_RETURN_IF_ERROR(Publish(layer, call_ns));
  }
  return finished;
}

}  // namespace kvhaul::cli
