#ifndef KVHAUL_ENGINE_AGENT_LIVE_IO_H_
#define KVHAUL_ENGINE_AGENT_LIVE_IO_H_

#include <memory>
#include <utility>

#include "base/thread_pool.h"
#include "base/trace.h"
#include "engine/agent/gpu.h"
#include "engine/protocol/io.h"
#include "kernels/copy_cpu.h"
#include "transport/network.h"

namespace kvhaul::engine {

// The protocol's real world: UCX, CUDA and threads. It is used on the network's loop.
class LiveIo final : public Io {
 public:
  LiveIo(transport::Network& network, std::unique_ptr<Ring> host_ring, int host_copiers);

  Ring& host_ring() const { return *host_ring_; }
  void SetGpu(std::unique_ptr<Gpu> gpu);
  std::unique_ptr<Channel> Wrap(std::shared_ptr<transport::Connection> connection);

  // Runs the callbacks of GPU work that has ended. Returns whether more is running.
  bool Poll();
  // Whether every callback has run.
  bool idle() const { return outstanding_ == 0; }

  Time Now() const override { return std::chrono::steady_clock::now(); }
  std::string RandomBytes(size_t count) override;
  std::unique_ptr<Channel> Dial(const std::string& address) override;
  void Gather(std::vector<Share> shares, const Chunk& chunk, Summed done) override;
  void Scatter(std::vector<Share> shares, const Chunk& chunk, Summed done) override;
  void Copy(std::vector<kernels::Box> boxes, Memory from, Memory to, Done done) override;
  void Map(const wire::Access& access, std::shared_ptr<const Layout> layout,
           absl::AnyInvocable<void(Mapped)> done) override;
  void Unmap(std::unique_ptr<MappedPool> pool, absl::AnyInvocable<void()> done) override;

 private:
  friend class LiveChannel;

  // The same callback, counted as outstanding, and shown to a profiler, until it runs.
  template <typename Callback>
  auto Counted(const char* name, int64_t bytes, Callback callback) {
    ++outstanding_;
    return [this, trace = TraceRange(name, bytes),
            callback = std::move(callback)](auto&&... result) mutable {
      trace.End();
      --outstanding_;
      callback(std::forward<decltype(result)>(result)...);
    };
  }

  bool ucx_reaches_gpu() const { return gpu_ != nullptr && gpu_->ring().registered(); }
  bool gpudirect() const { return ucx_reaches_gpu() && network_.context()->has_gpudirect(); }
  // The slot that the wire reads or writes, and the one that the copy kernel does.
  transport::Buffer WireSlot(const Chunk& chunk) const;
  uintptr_t KernelSlot(const Chunk& chunk) const;
  void* BounceSlot(const Chunk& chunk) const;
  // With `packed`, it sums what it copies. `afterwards` runs on the same thread, once `done` is on
  // its way.
  void CopyOnHost(std::vector<Share> shares, kernels::Stores stores,
                  std::optional<kernels::Packed> packed, Summed done,
                  absl::AnyInvocable<void()> afterwards = nullptr);
  absl::AnyInvocable<void()> HandBack(const Chunk& chunk);
  std::optional<kernels::Packed> SummedSlot(const Chunk& chunk, bool is_source) const;

  transport::Network& network_;
  std::unique_ptr<Ring> host_ring_;
  std::unique_ptr<Gpu> gpu_;
  int outstanding_ = 0;
  ThreadPool copiers_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_LIVE_IO_H_
