#ifndef KVHAUL_EXAMPLES_CLUSTER_TRACE_H_
#define KVHAUL_EXAMPLES_CLUSTER_TRACE_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "kvhaul/status.h"

namespace replay {

struct Request {
  std::chrono::milliseconds arrival{};  // After the first request's.
  int64_t tokens = 0;
};

// Up to `count` requests of a trace in Mooncake's format, or without a path made-up ones.
kvhaul::Result<std::vector<Request>> LoadTrace(const std::string& path, int count,
                                               int64_t max_tokens);

}  // namespace replay

#endif  // KVHAUL_EXAMPLES_CLUSTER_TRACE_H_
