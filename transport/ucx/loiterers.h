#ifndef KVHAUL_TRANSPORT_UCX_LOITERERS_H_
#define KVHAUL_TRANSPORT_UCX_LOITERERS_H_

#include <chrono>
#include <span>

#include "transport/ucx/address.h"

namespace kvhaul::transport {

// A UCX listener keeps a socket until a whole request has come, however long that takes, and tells
// us nothing of it. This ends and logs those that have waited longer than `patience`: scans, probes
// and truncated requests. It looks at every descriptor of the process, so keep it off the loop.
void DismissLoiterers(std::span<const Address> listeners, std::chrono::milliseconds patience);

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_LOITERERS_H_
