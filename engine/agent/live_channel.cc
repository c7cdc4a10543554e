#include "engine/agent/live_channel.h"

#include <algorithm>
#include <map>

#include "engine/agent/registered_pool.h"
#include "engine/protocol/codec.h"
#include "kernels/strips.h"

namespace kvhaul::engine {
namespace {

using transport::Connection;
using transport::Region;

Connection::Carrier CarrierOf(const Chunk& chunk) {
  if (chunk.wire == Wire::kSharedRing) return Connection::Carrier::kLoan;
  return chunk.wire == Wire::kNccl ? Connection::Carrier::kNccl : Connection::Carrier::kUcx;
}

// Pairs each run with the key that covers it there and the registration that covers it here.
class ReadBatcher {
 public:
  ReadBatcher(const wire::Access& from, const RegisteredPool& to) : from_(from), to_(to) {}

  // A run may cross from one buffer into its neighbour.
  void Add(uintptr_t from, uintptr_t to, size_t bytes) {
    while (bytes != 0 && covered_) {
      covered_ = SelectKey(from) && SelectRegistration(to);
      if (!covered_) return;
      const size_t part = std::min({bytes, remote_.end() - from, local_->region().end() - to});
      batch_.reads.push_back({from, key_, local_->Part({to, part})});
      from += part;
      to += part;
      bytes -= part;
    }
  }

  std::optional<transport::ReadBatch> Take() {
    return covered_ ? std::optional(std::move(batch_)) : std::nullopt;
  }

 private:
  bool SelectKey(uintptr_t address) {
    if (remote_.Contains({address, 1})) return true;
    const auto key = std::ranges::find_if(from_.keys(), [&](const wire::Access::Key& candidate) {
      return Region{candidate.address(), candidate.length()}.Contains({address, 1});
    });
    if (key == from_.keys().end()) return false;
    remote_ = {key->address(), key->length()};
    const auto [entry, is_new] = key_by_address_.try_emplace(key->address(), batch_.keys.size());
    if (is_new) batch_.keys.emplace_back(key->packed());
    key_ = entry->second;
    return true;
  }

  bool SelectRegistration(uintptr_t address) {
    const auto covers = [&](const auto& registration) {
      return registration->region().Contains({address, 1});
    };
    if (local_ != nullptr && covers(local_)) return true;
    const auto found = std::ranges::find_if(to_.registrations, covers);
    local_ = found == to_.registrations.end() ? nullptr : found->get();
    return local_ != nullptr;
  }

  const wire::Access& from_;
  const RegisteredPool& to_;
  Region remote_;
  size_t key_ = 0;  // Of that, in the batch.
  std::map<uint64_t, size_t> key_by_address_;
  const transport::Registration* local_ = nullptr;
  bool covered_ = true;
  transport::ReadBatch batch_;
};

}  // namespace

void LiveChannel::SetListener(Listener& listener) {
  connection_->SetHandlers(
      {[&listener](std::string_view bytes) { listener.OnEnvelope(bytes); },
       [&listener](absl::Status cause) { listener.OnLost(std::move(cause)); }});
}

Medium LiveChannel::medium() const {
  const transport::Fabric fabric = connection_->fabric();
  Medium medium{.cuda_ipc = fabric.cuda_ipc && io_.ucx_reaches_gpu(),
                .shared_ring = connection_->can_borrow()};
  if (fabric.rdma) medium.host_wire = Wire::kRdma;
  if (fabric.shared_memory) medium.host_wire = Wire::kSharedMemory;
  return medium;
}

transport::Completion LiveChannel::WithoutCount(const char* name, int64_t size, Done done) {
  return io_.Counted(name, size,
                     [done = std::move(done)](const absl::StatusOr<size_t>& bytes) mutable {
                       done(bytes.status());
                     });
}

void LiveChannel::SendChunk(const Chunk& chunk, Done done) {
  connection_->SendChunk(chunk.id, io_.WireSlot(chunk), CarrierOf(chunk),
                         WithoutCount("send chunk", chunk.bytes, std::move(done)));
}

void LiveChannel::ExpectChunk(const Chunk& chunk, Arrived done) {
  done = io_.Counted("await chunk", chunk.bytes, std::move(done));
  if (chunk.wire == Wire::kSharedRing) return Borrow(chunk, std::move(done));
  connection_->ExpectChunk(
      chunk.id, io_.WireSlot(chunk), CarrierOf(chunk),
      [chunk, done = std::move(done)](const absl::StatusOr<size_t>& bytes) mutable {
        if (!bytes.ok()) return done(bytes.status());
        done(*bytes == 0 ? chunk.Empty() : chunk);
      });
}

void LiveChannel::Borrow(Chunk chunk, Arrived done) {
  connection_->Borrow(
      chunk.id, chunk.bytes,
      [chunk, done = std::move(done)](const absl::StatusOr<transport::Borrowed>& slot) mutable {
        if (!slot.ok()) return done(slot.status());
        chunk.borrowed = *slot;
        done(chunk.borrowed == nullptr ? chunk.Empty() : chunk);
      });
}

void LiveChannel::PrepareReads(Done done) {
  connection_->OpenLanes(WithoutCount("connect", 0, std::move(done)));
}

void LiveChannel::Read(const std::vector<kernels::Box>& boxes, const wire::Access& from,
                       const LocalPool& to, Done done) {
  ReadBatcher batcher(from, static_cast<const RegisteredPool&>(to));
  for (const kernels::Box& box : boxes) {
    kernels::ForEachStrip(box, [&](const kernels::Strip& strip) {
      for (int64_t i = 0; i < strip.count; ++i) {
        batcher.Add(strip.src + i * strip.src_stride, strip.dst + i * strip.dst_stride,
                    strip.bytes);
      }
    });
  }
  transport::Completion completion = WithoutCount("read", BytesOf(boxes), std::move(done));
  if (std::optional<transport::ReadBatch> batch = batcher.Take()) {
    return connection_->Read(*std::move(batch), std::move(completion));
  }
  io_.network_.Post([completion = std::move(completion)]() mutable {
    completion(Violation("a pool that its keys do not cover"));
  });
}

}  // namespace kvhaul::engine
