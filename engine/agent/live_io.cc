#include "engine/agent/live_io.h"

#include <openssl/rand.h>

#include <cstring>
#include <ranges>

#include "absl/log/check.h"
#include "base/status_macros.h"
#include "engine/agent/live_channel.h"
#include "engine/layout/sizes.h"
#include "engine/protocol/receive/remote_pool.h"
#include "transport/memory/mapping.h"

namespace kvhaul::engine {
namespace {

// Copying this much takes about as long as handing it to another thread.
constexpr int64_t kInlineCopyBytes = 128 << 10;

struct LiveMapping : MappedPool {
  std::unique_ptr<transport::Mapping> mapping;
};

Io::Mapped OpenMapping(const wire::Access& access, const Layout& layout, std::optional<int> gpu) {
  auto pool = std::make_unique<LiveMapping>();
  KVHAUL_ASSIGN_OR_RETURN(pool->mapping, transport::Mapping::Open(access.sharing(), gpu));
  pool->in_process = pool->mapping->in_process();
  pool->gpu_can_read_host = pool->mapping->gpu_can_read_host();
  pool->addresses = AddressesOf(access);
  for (const bool state : {false, true}) {
    const std::vector<BufferShape> shapes = BufferShapes(layout, state);
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (shapes[i].length == 0) continue;
      uintptr_t& address = (state ? pool->addresses.state : pool->addresses.kv)[i];
      KVHAUL_ASSIGN_OR_RETURN(
          address, pool->mapping->Translate({address, static_cast<size_t>(shapes[i].length)}));
    }
  }
  return pool;
}

// A gather's boxes are packed, but each starts on a cache line.
void ClearGaps(const std::vector<Share>& shares, uintptr_t slot) {
  uintptr_t end = slot;
  for (const kernels::Box& box : std::views::join(shares)) {
    std::memset(reinterpret_cast<void*>(end), 0, box.dst.base - end);
    end = box.dst.base + box.bytes();
  }
}

}  // namespace

LiveIo::LiveIo(transport::Network& network, std::unique_ptr<Ring> host_ring, int host_copiers)
    : network_(network), host_ring_(std::move(host_ring)), copiers_("kvhaul-copy", host_copiers) {}

void LiveIo::SetGpu(std::unique_ptr<Gpu> gpu) {
  network_.UseGpu(gpu->ordinal());
  gpu_ = std::move(gpu);
}

std::unique_ptr<Channel> LiveIo::Wrap(std::shared_ptr<transport::Connection> connection) {
  return std::make_unique<LiveChannel>(*this, std::move(connection));
}

std::string LiveIo::RandomBytes(size_t count) {
  std::string bytes(count, 0);
  CHECK_EQ(RAND_bytes(reinterpret_cast<uint8_t*>(bytes.data()), count), 1);
  return bytes;
}

std::unique_ptr<Channel> LiveIo::Dial(const std::string& address) {
  return Wrap(network_.Dial(address));
}

bool LiveIo::Poll() {
  if (gpu_ == nullptr || !gpu_->busy()) return false;
  gpu_->Poll();
  return true;
}

transport::Buffer LiveIo::WireSlot(const Chunk& chunk) const {
  const bool wire_reaches_gpu = chunk.wire == Wire::kCudaIpc || chunk.wire == Wire::kNccl ||
                                (chunk.wire == Wire::kRdma && gpudirect());
  return (chunk.memory == Memory::kDevice && wire_reaches_gpu ? gpu_->ring() : *host_ring_)
      .Slot(chunk);
}

uintptr_t LiveIo::KernelSlot(const Chunk& chunk) const {
  if (chunk.borrowed != nullptr) return reinterpret_cast<uintptr_t>(chunk.borrowed.get());
  return (chunk.memory == Memory::kDevice ? gpu_->ring() : *host_ring_).Slot(chunk).region.address;
}

void* LiveIo::BounceSlot(const Chunk& chunk) const {
  const transport::Buffer slot = WireSlot(chunk);
  return slot.on_gpu || chunk.audit ? nullptr : slot.region.data();
}

std::optional<kernels::Packed> LiveIo::SummedSlot(const Chunk& chunk, bool is_source) const {
  if (!chunk.summed) return std::nullopt;
  return kernels::Packed{is_source, KernelSlot(chunk)};
}

void LiveIo::Gather(std::vector<Share> shares, const Chunk& chunk, Summed done) {
  for (kernels::Box& box : std::views::join(shares)) box.dst.base += KernelSlot(chunk);
  done = Counted("gather", chunk.bytes, std::move(done));
  if (chunk.memory == Memory::kDevice)
    return gpu_->Gather(shares, chunk, BounceSlot(chunk), std::move(done));
  ClearGaps(shares, KernelSlot(chunk));
  CopyOnHost(std::move(shares), kernels::Stores::kCached, SummedSlot(chunk, /*is_source=*/false),
             std::move(done));
}

void LiveIo::Scatter(std::vector<Share> shares, const Chunk& chunk, Summed done) {
  for (kernels::Box& box : std::views::join(shares)) box.src.base += KernelSlot(chunk);
  done = Counted("scatter", chunk.bytes, std::move(done));
  if (chunk.memory == Memory::kDevice)
    return gpu_->Scatter(std::move(shares), chunk, BounceSlot(chunk), std::move(done));
  CopyOnHost(std::move(shares), kernels::Stores::kStreaming, SummedSlot(chunk, /*is_source=*/true),
             std::move(done), HandBack(chunk));
}

// The GPU's next writes to a lent slot would wait for each line that our core still caches. The
// model's launches share the bus, and would wait behind them.
absl::AnyInvocable<void()> LiveIo::HandBack(const Chunk& chunk) {
  if (chunk.borrowed == nullptr || !chunk.from_gpu) return nullptr;
  const std::span slot(static_cast<const std::byte*>(chunk.borrowed.get()), chunk.bytes);
  auto give_back =
      Counted("hand back", chunk.bytes, [loan = chunk.borrowed]() mutable { loan.reset(); });
  return [this, slot, give_back = std::move(give_back)]() mutable {
    kernels::HandBackFromCache(slot);
    network_.Post(std::move(give_back));
  };
}

void LiveIo::Copy(std::vector<kernels::Box> boxes, Memory from, Memory to, Done done) {
  done = Counted("copy", BytesOf(boxes), std::move(done));
  if (to == Memory::kDevice) return gpu_->Copy(boxes, from, std::move(done));
  std::vector<Share> whole(1);
  whole.front() = std::move(boxes);
  CopyOnHost(
      std::move(whole), kernels::Stores::kStreaming, std::nullopt,
      [done = std::move(done)](const absl::StatusOr<Sums>& sums) mutable { done(sums.status()); });
}

void LiveIo::CopyOnHost(std::vector<Share> shares, kernels::Stores stores,
                        std::optional<kernels::Packed> packed, Summed done,
                        absl::AnyInvocable<void()> afterwards) {
  const int64_t bytes = BytesOfShares(shares);
  auto copy = [this, shares = std::move(shares), stores, packed, done = std::move(done),
               afterwards = std::move(afterwards)]() mutable {
    Sums sums(shares.size());
    for (size_t i = 0; i < shares.size(); ++i) {
      if (packed) {
        sums[i] = kernels::CopyAndSumOnCpu(shares[i], stores, *packed);
      } else {
        kernels::CopyOnCpu(shares[i], stores);
      }
    }
    network_.Post(
        [sums = std::move(sums), done = std::move(done)]() mutable { done(std::move(sums)); });
    if (afterwards) afterwards();
  };
  if (bytes <= kInlineCopyBytes) return copy();
  copiers_.Run(std::move(copy));
}

void LiveIo::Map(const wire::Access& access, std::shared_ptr<const Layout> layout,
                 absl::AnyInvocable<void(Mapped)> done) {
  const std::optional<int> gpu = gpu_ == nullptr ? std::nullopt : std::optional(gpu_->ordinal());
  network_.RunChore([this, access, layout = std::move(layout), gpu,
                     done = Counted("map", 0, std::move(done))]() mutable {
    network_.Post([mapped = OpenMapping(access, *layout, gpu), done = std::move(done)]() mutable {
      done(std::move(mapped));
    });
  });
}

void LiveIo::Unmap(std::unique_ptr<MappedPool> pool, absl::AnyInvocable<void()> done) {
  network_.RunChore(
      [this, pool = std::move(pool), done = Counted("unmap", 0, std::move(done))]() mutable {
        pool.reset();
        network_.Post(std::move(done));
      });
}

}  // namespace kvhaul::engine
