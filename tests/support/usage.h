#ifndef KVHAUL_TESTS_SUPPORT_USAGE_H_
#define KVHAUL_TESTS_SUPPORT_USAGE_H_

#include <cstdint>
#include <ostream>

namespace kvhaul::test {

// What a process could leak.
struct Usage {
  static Usage OfThisProcess();

  int64_t heap_bytes = 0;
  int64_t resident_bytes = 0;  // 0 under a sanitizer, which holds on to freed memory.
  int64_t pinned_bytes = 0;    // By RDMA registrations.
  int descriptors = 0;
  int threads = 0;  // Without those of the thread pools, which start when needed and are bounded.
  int shared_mappings = 0;
  int mapped_pools = 0;  // Those among them of host pools, our own included.
};

std::ostream& operator<<(std::ostream& out, const Usage& usage);

// Where the host ring of the one agent in this process is mapped.
char* StagingRing();

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_USAGE_H_
