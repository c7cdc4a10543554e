#ifndef KVHAUL_TOOLS_CHECKSUMS_SENDER_H_
#define KVHAUL_TOOLS_CHECKSUMS_SENDER_H_

#include <string>

#include "tools/checksums/workload.h"

namespace kvhaul::checksums {

// Offers the requests, one after another, until this process ends. Returns the address to ask at.
// It forks, since UCX has no cuda_ipc within a process: call it before any use of agents or CUDA.
std::string StartSender(const Workload& workload);

}  // namespace kvhaul::checksums

#endif  // KVHAUL_TOOLS_CHECKSUMS_SENDER_H_
