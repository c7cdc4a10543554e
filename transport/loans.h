// Within a machine, a receiver reads chunks where they lie, in the sender's staging ring. That
// saves a copy, and lets a process with no CUDA context take what a GPU has written there.
//
// A sender takes its slots back when the connection ends, perhaps in mid-read. That does no harm,
// since no commit can follow. Both classes are used on the network's loop.

#ifndef KVHAUL_TRANSPORT_LOANS_H_
#define KVHAUL_TRANSPORT_LOANS_H_

#include <map>
#include <memory>
#include <string>

#include "transport/memory/allocation.h"
#include "transport/ucx/endpoint.h"

namespace kvhaul::wire {
class SharedRing;
}  // namespace kvhaul::wire

namespace kvhaul::transport {

// A chunk's first byte, or null if it came empty. It goes back to the sender with the last copy.
using Borrowed = std::shared_ptr<const void>;
using Arrival = absl::AnyInvocable<void(absl::StatusOr<Borrowed>)>;

class Lender {
 public:
  // `ring` is in a file.
  Lender(Endpoint& control, const Allocation& ring) : control_(control), ring_(ring) {}
  ~Lender();

  void Describe(wire::SharedRing& description) const;
  // `returned` runs when the chunk's place in the ring may be used again.
  void Lend(uint64_t id, Region chunk, Completion returned);
  absl::Status OnReturn(const std::string& frame);

 private:
  Endpoint& control_;
  const Allocation& ring_;
  std::map<uint64_t, Completion> by_offset_;
};

class Borrower {
 public:
  // Null if the ring cannot be mapped from here.
  static std::unique_ptr<Borrower> Open(Endpoint& control, const wire::SharedRing& description);
  Borrower(Endpoint& control, std::shared_ptr<const Allocation> ring)
      : control_(control), ring_(std::move(ring)) {}
  ~Borrower();

  void Expect(uint64_t id, size_t bytes, Arrival arrival);
  absl::Status OnLoan(const std::string& frame);

 private:
  struct Expected {
    size_t bytes;
    Arrival arrival;
  };

  Endpoint& control_;
  std::shared_ptr<const Allocation> ring_;
  std::map<uint64_t, Expected> by_id_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_LOANS_H_
