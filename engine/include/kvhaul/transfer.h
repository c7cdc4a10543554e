#ifndef KVHAUL_TRANSFER_H_
#define KVHAUL_TRANSFER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/status.h"

namespace kvhaul {

enum class Path : uint8_t {
  kAuto,
  kMapped,  // The receiver maps the sender's pool and copies pool to pool. One machine only.
  kDirect,  // The receiver reads the sender's pool by RDMA.
  kStaged,  // Gather, send over UCX, scatter.
  kNccl,    // Gather, send over NCCL, scatter. Never chosen unless forced.
};

std::string_view NameOf(Path path);

// On the staged paths, the gather and the scatter sum what they copy. On the others, both sides
// read their pages once more.
enum class Checksums : uint8_t { kStaged, kAlways, kNever };

// The part of a receive that came from one rank by one path.
struct PathStats {
  int source_rank = 0;
  Path path = Path::kStaged;
  std::string wire;  // "tcp", "rdma", "shm", "cuda_ipc", "nccl" or "local".
  int64_t bytes = 0;
  std::string reason;      // Why this path was taken.
  bool fell_back = false;  // The hardware has a faster path, which could not be used.
};

struct TransferStats {
  int64_t bytes = 0;
  std::chrono::nanoseconds elapsed{};  // From the call that started the transfer to its end.
  std::vector<PathStats> paths;        // Only for a receive.
};

// A handle on one send or receive. Copies share the transfer, and dropping them does not cancel it.
// Thread-safe; only the Wait methods block.
//
// Once a transfer has ended, for whatever reason, its pages may be reused at once. A receive ends
// OK only if every selected byte arrived exactly once and every source vouched for its pages. After
// an error, the selected rows hold anything, and all others are untouched.
class Transfer {
 public:
  const std::string& key() const;
  uint64_t attempt() const;
  bool is_send() const;

  // The result, or nothing while the transfer runs.
  std::optional<Status> Poll() const;
  std::optional<Status> WaitFor(std::chrono::nanoseconds patience) const;
  Status Wait() const;

  // On a receive: how many of the first layers have landed whole, and a wait until `layer` is among
  // them or the receive has failed. They are provisional until it has ended OK.
  int landed_layers() const;
  Status WaitLayer(int layer) const;

  // Asks for the end, and tells the other side. The pages are in use until the result is in.
  void Cancel() const;

  // On a send: the prefix that the receivers so far already have, or nothing if none has arrived.
  std::optional<int64_t> receiver_prefix() const;
  // On a send with `late_attachment`: gives the attachment, once.
  Status SetAttachment(std::string attachment) const;

  // Both are empty until the transfer has ended.
  std::string attachment() const;
  TransferStats stats() const;

  bool operator==(const Transfer& other) const;

 private:
  friend class Agent;
  friend class Publisher;
  struct Impl;
  explicit Transfer(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

}  // namespace kvhaul

#endif  // KVHAUL_TRANSFER_H_
