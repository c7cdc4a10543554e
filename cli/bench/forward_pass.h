#ifndef KVHAUL_CLI_BENCH_FORWARD_PASS_H_
#define KVHAUL_CLI_BENCH_FORWARD_PASS_H_

#include <chrono>
#include <cstdint>
#include <vector>

#include "cli/bench/cuda_handles.h"
#include "cli/bench/outcome.h"
#include "kvhaul/agent.h"

namespace kvhaul::cli {

// A stage waits out the layers before its own, and is done after its last one.
int LayersOfPass(const Layout& layout);

// The model of --prefill-time: it spends an equal time on each layer, and then publishes it.
class ForwardPass {
 public:
  // With `spin` the time is spent by kernels, and otherwise by sleeping.
  static Result<ForwardPass> Create(Agent& agent, const Pool& pool, std::chrono::nanoseconds time,
                                    bool spin);

  // Returns when the last layer is finished. Adds the time of each Publish call to `call_ns`.
  Result<Interval> Run(const Publisher::Entry& request, std::vector<int64_t>& call_ns);

 private:
  ForwardPass(Publisher publisher, const Layout& layout, std::chrono::nanoseconds time, bool spin);

  Status Publish(int layer, std::vector<int64_t>& call_ns);
  // Both give the moment at which the last layer was finished.
  Result<int64_t> SpinThroughLayers(std::vector<int64_t>& call_ns);
  Result<int64_t> SleepThroughLayers(std::vector<int64_t>& call_ns);

  Publisher publisher_;
  OwnedStream stream_;  // None for plain host memory.
  int layers_;
  std::chrono::nanoseconds layer_time_;
  bool spin_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_FORWARD_PASS_H_
