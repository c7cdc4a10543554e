// Hands each request, as it arrives, to a free prefill lane, and once parked to a free decode lane.
//
// Lanes ask for their jobs, so a lost node simply gets no more. A request whose job fails, or is
// overdue, is prefilled again under a new key.

#ifndef KVHAUL_EXAMPLES_CLUSTER_ROUTER_H_
#define KVHAUL_EXAMPLES_CLUSTER_ROUTER_H_

#include <vector>

#include "examples/cluster/trace.h"
#include "kvhaul/kvhaul.h"

namespace replay {

struct RouterOptions {
  int instances = 2;       // The trace starts when this many have come.
  int overdue_ms = 1000;   // For one job.
  int give_up_ms = 60000;  // With work to do, and none of it getting done.
  std::vector<int> kill;   // Processes to kill when half of the requests have arrived.
};

// `agent` is a store. Prints the results, and returns whether all requests were served unharmed.
bool RunRouter(kvhaul::Agent& agent, const std::vector<Request>& trace,
               const RouterOptions& options);

}  // namespace replay

#endif  // KVHAUL_EXAMPLES_CLUSTER_ROUTER_H_
