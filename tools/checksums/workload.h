#ifndef KVHAUL_TOOLS_CHECKSUMS_WORKLOAD_H_
#define KVHAUL_TOOLS_CHECKSUMS_WORKLOAD_H_

#include <random>
#include <string>
#include <utility>

#include "kvhaul/pool.h"

namespace kvhaul::checksums {

struct Request {
  std::string key;
  Selection from;
  Selection to;
};

struct End {
  Memory memory;
  // Of a page's axes, outermost first: P for tokens, H for heads, D within one, and L for layers
  // unless each has buffers of its own.
  std::string order;
};

struct Setting {
  End from;
  End to;
  DType dtype;
  int heads;
  int row_words;  // Of 8 bytes, in a token's keys or values of one head.
  int page_size;
  int pages;  // Of a request.
};

// Endless requests for shuffled pages of 32 layers. Copies give the same ones, so two processes
// agree without a word.
class Workload {
 public:
  explicit Workload(Setting setting) : setting_(std::move(setting)) {}

  const Setting& setting() const { return setting_; }
  Layout layout(const End& end) const;
  Request Next();

 private:
  Selection Shuffled();

  Setting setting_;
  int given_ = 0;
  std::mt19937_64 random_{1};
};

}  // namespace kvhaul::checksums

#endif  // KVHAUL_TOOLS_CHECKSUMS_WORKLOAD_H_
