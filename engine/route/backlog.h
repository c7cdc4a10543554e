#ifndef KVHAUL_ENGINE_ROUTE_BACKLOG_H_
#define KVHAUL_ENGINE_ROUTE_BACKLOG_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "engine/route/route.h"

namespace kvhaul::engine {

// Where the next span starts in a chunk that is `bytes` long so far: on a cache line, so that
// kernels can use their widest accesses.
inline int64_t NextSpanOffset(int64_t bytes) { return (bytes + 63) / 64 * 64; }

// The spans that remain to be moved. What goes in comes out exactly once, in chunks.
class Backlog {
 public:
  void Add(const Span& span, int64_t row_bytes);
  bool empty() const { return entries_.empty(); }
  int64_t bytes() const { return bytes_; }

  // Spans that, packed, take at most `max_bytes`; or one row, if that alone is more.
  std::vector<Span> Take(int64_t max_bytes);

 private:
  struct Entry {
    Span span;
    int64_t row_bytes;
  };

  std::deque<Entry> entries_;
  int64_t bytes_ = 0;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROUTE_BACKLOG_H_
