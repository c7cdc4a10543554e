#ifndef KVHAUL_PUBLISHER_H_
#define KVHAUL_PUBLISHER_H_

#include <memory>
#include <span>

#include "kvhaul/pool.h"
#include "kvhaul/status.h"
#include "kvhaul/transfer.h"

namespace kvhaul {

// Tells streamed sends how far prefill has come, for a whole batch at a time. It follows one
// sequence of forward passes, and is for one thread at a time. Only its destructor blocks.
//
// With a pool in device or pinned memory, both calls take effect after the work already queued on
// their stream, which must order them as they are called. With plain host memory they take effect
// at once, and refuse a stream. A publisher must outlive the CUDA graphs that have captured it. It
// also serves a pool that is registered later with the same name, layers and kind of memory.
class Publisher {
 public:
  struct Entry {
    Transfer send;
    // The request as the pass leaves it: `tokens` so far, and their pages, of which those given
    // before must be the same. The last pass has the state slot too. `prefix` is the send's.
    Selection computed;
  };

  Publisher(Publisher&&) noexcept;
  Publisher& operator=(Publisher&&) noexcept;
  ~Publisher();

  // Starts a forward pass. Call it outside any graph, before each pass that has such sends. If a
  // pass is given up, cancel its sends: later calls of Publish could otherwise finish it.
  Status Begin(std::span<const Entry> batch, Stream stream = nullptr);

  // The pass has written this global layer and all before it. It may be captured in a CUDA graph,
  // and then speaks of whichever pass began last.
  Status Publish(int layer, Stream stream = nullptr);

 private:
  friend class Agent;
  struct Impl;
  explicit Publisher(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvhaul

#endif  // KVHAUL_PUBLISHER_H_
