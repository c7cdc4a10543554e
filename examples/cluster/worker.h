// One rank of a prefill or decode instance: the part that a serving engine would have.

#ifndef KVHAUL_EXAMPLES_CLUSTER_WORKER_H_
#define KVHAUL_EXAMPLES_CLUSTER_WORKER_H_

#include <cstdint>
#include <string>

#include "kvhaul/kvhaul.h"

namespace replay {

struct WorkerOptions {
  std::string model = "demo-gqa";
  int64_t max_tokens = 0;
  std::string router;
  std::string store;  // The node agent that prefill parks in. Empty for decode.
};

// Takes jobs from the router, and ends the process when that has gone. Returns only an error.
kvhaul::Status RunWorker(const kvhaul::AgentOptions& agent_options, const WorkerOptions& options);

}  // namespace replay

#endif  // KVHAUL_EXAMPLES_CLUSTER_WORKER_H_
