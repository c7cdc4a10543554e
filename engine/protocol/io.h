// All that the protocol asks of the world. The agent implements it with UCX, CUDA and threads; a
// test can implement it with a seeded simulation.
//
// Everything here happens on one thread. Each callback runs exactly once, never from within the
// call that was given it, and only when the operation can no longer touch its memory.

#ifndef KVHAUL_ENGINE_PROTOCOL_IO_H_
#define KVHAUL_ENGINE_PROTOCOL_IO_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "engine/protocol/messages.pb.h"
#include "engine/route/binding.h"
#include "kernels/box.h"
#include "kvhaul/pool.h"

namespace kvhaul::engine {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::steady_clock::time_point;
using Done = absl::AnyInvocable<void(absl::Status)>;

// What one transfer has in a chunk.
using Share = std::vector<kernels::Box>;

inline int64_t BytesOfShares(const std::vector<Share>& shares) {
  int64_t bytes = 0;
  for (const Share& share : shares) bytes += BytesOf(share);
  return bytes;
}

// The checksum of each share, or 0 if the chunk is not summed.
using Sums = std::vector<uint64_t>;
using Summed = absl::AnyInvocable<void(absl::StatusOr<Sums>)>;

// Both are part of the protocol.
inline constexpr int64_t kSlotBytes = int64_t{4} << 20;
inline constexpr size_t kMaxShares = 16;

// The numbers are part of the protocol.
enum class Wire : uint8_t { kTcp, kSharedMemory, kRdma, kCudaIpc, kNccl, kSharedRing, kLocal };

// What a connection can do.
struct Medium {
  Wire host_wire = Wire::kTcp;  // What carries host memory.
  bool cuda_ipc = false;        // UCX can carry device memory within the machine.
  bool shared_ring = false;     // The source's staging slots can be read from here.
};

// Bytes in a staging slot, on their way from or to a pool in `memory`.
struct Chunk {
  uint64_t id = 0;
  int slot = 0;
  int64_t bytes = 0;
  Wire wire = Wire::kTcp;
  Memory memory = Memory::kHost;
  bool summed = false;
  bool audit = false;     // Each side gathers and sums its own pages, and no bytes travel.
  bool from_gpu = false;  // For the receiver: the source's pool is on one.
  // On the shared ring, the source's slot stands in for ours until the last copy of this is gone.
  std::shared_ptr<const void> borrowed;

  Chunk Empty() const { return {.id = id, .slot = slot, .wire = wire}; }
  Chunk OnWire() const { return audit ? Empty() : *this; }
};

// Gets the chunk as it came: whole, or empty.
using Arrived = absl::AnyInvocable<void(absl::StatusOr<Chunk>)>;

// One of this agent's pools. Whatever may touch its memory holds a reference, so it is unregistered
// when the last one goes.
struct LocalPool {
  uint64_t id = 0;
  std::string name;
  std::shared_ptr<const Layout> layout;
  Addresses addresses;
  std::vector<Memory> memory;  // By group.
  wire::Access access;
};

// A peer's pool, mapped into this process for as long as this lives.
struct MappedPool {
  virtual ~MappedPool() = default;

  Addresses addresses;
  bool in_process = false;
  bool gpu_can_read_host = false;  // Its host memory is pinned in this process.
};

// A reliable, ordered connection. Destroying it hangs up and fails what is outstanding.
class Channel {
 public:
  class Listener {
   public:
    virtual void OnEnvelope(std::string_view bytes) = 0;
    virtual void OnLost(absl::Status cause) = 0;

   protected:
    ~Listener() = default;
  };

  virtual ~Channel() = default;
  virtual void SetListener(Listener& listener) = 0;
  // The peer has proved that it has the token. Until then, only short envelopes pass.
  virtual void Admit() = 0;
  virtual Medium medium() const = 0;
  virtual void Post(std::string envelope) = 0;

  // Chunks keep no order, among themselves or with envelopes.
  virtual void SendChunk(const Chunk& chunk, Done done) = 0;
  virtual void ExpectChunk(const Chunk& chunk, Arrived done) = 0;
  // Connects what reads go through.
  virtual void PrepareReads(Done done) = 0;
  // Reads by RDMA. The boxes' sources are addresses under the peer's keys.
  virtual void Read(const std::vector<kernels::Box>& boxes, const wire::Access& from,
                    const LocalPool& to, Done done) = 0;
};

class Io {
 public:
  virtual Time Now() const = 0;
  // Bytes that nobody can foresee.
  virtual std::string RandomBytes(size_t count) = 0;
  virtual std::unique_ptr<Channel> Dial(const std::string& address) = 0;

  // The boxes' tables stay valid until `done`. Addresses in a slot count from its start. A gather
  // leaves nothing of the slot's last chunk between its boxes.
  virtual void Gather(std::vector<Share> shares, const Chunk& chunk, Summed done) = 0;
  virtual void Scatter(std::vector<Share> shares, const Chunk& chunk, Summed done) = 0;
  virtual void Copy(std::vector<kernels::Box> boxes, Memory from, Memory to, Done done) = 0;

  using Mapped = absl::StatusOr<std::unique_ptr<MappedPool>>;
  virtual void Map(const wire::Access& access, std::shared_ptr<const Layout> layout,
                   absl::AnyInvocable<void(Mapped)> done) = 0;
  virtual void Unmap(std::unique_ptr<MappedPool> pool, absl::AnyInvocable<void()> done) = 0;

 protected:
  ~Io() = default;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_IO_H_
