#ifndef KVHAUL_TOOLS_CHECKSUMS_WORKLOAD_H_
#define KVHAUL_TOOLS_CHECKSUMS_WORKLOAD_H_

#include <random>
#include <string>

#include "kvhaul/pool.h"

namespace kvhaul::checksums {

struct Request {
  std::string key;
  Selection from;
  Selection to;
};

// Endless requests for shuffled pages of Llama 3.1 8B. Copies give the same ones, so two processes
// agree without a word.
class Workload {
 public:
  Workload(Memory memory, int pages) : memory_(memory), pages_(pages) {}

  Memory memory() const { return memory_; }
  Layout layout() const;
  Request Next();

 private:
  Selection Shuffled();

  Memory memory_;
  int pages_;  // Of a request.
  int given_ = 0;
  std::mt19937_64 random_{1};
};

}  // namespace kvhaul::checksums

#endif  // KVHAUL_TOOLS_CHECKSUMS_WORKLOAD_H_
