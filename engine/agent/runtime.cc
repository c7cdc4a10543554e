#include "engine/agent/runtime.h"

#include "base/status_macros.h"
#include "engine/agent/setup.h"
#include "engine/limits.h"

namespace kvhaul::engine {
namespace {

// A caller's stream may be busy for seconds, which is too long to spin.
constexpr Duration kStreamPoll = std::chrono::microseconds(20);

absl::Status ShutDown() { return absl::CancelledError("the agent was shut down"); }

}  // namespace

absl::StatusOr<std::shared_ptr<Runtime>> Runtime::Create(const AgentOptions& options) {
  KVHAUL_RETURN_IF_ERROR(CheckOptions(options));
  KVHAUL_ASSIGN_OR_RETURN(const transport::Site site, SiteOf(options));
  auto runtime = std::make_shared<Runtime>();
  Runtime& self = *runtime;
  KVHAUL_ASSIGN_OR_RETURN(self.network_, transport::Network::Create(site, LanesFor(options)));
  KVHAUL_ASSIGN_OR_RETURN(self.config_, ConfigFor(options, self.network_->address()));
  if (options.store) {
    self.config_.on_event = [ledger = self.ledger_](Event event) {
      ledger->Raise(std::move(event));
    };
  }
  KVHAUL_ASSIGN_OR_RETURN(auto ring, Ring::OnHost(self.network_->context()));
  self.io_ = std::make_unique<LiveIo>(*self.network_, std::move(ring), self.config_.host_copiers);
  self.node_ = std::make_unique<Node>(*self.io_, self.config_);
  self.network_->Start(
      [&self](std::shared_ptr<transport::Connection> connection) {
        if (self.node_ != nullptr) self.node_->Accept(self.io_->Wrap(std::move(connection)));
      },
      [&self] { return self.Turn(); }, &self.io_->host_ring().memory());
  return runtime;
}

Time Runtime::Turn() {
  if (node_ == nullptr) return Time::max();
  network_->ExpectWork(ledger_->any_live());
  const bool gpu_was_busy = io_->Poll();
  fences_.Poll();
  bool awaits_stream = !fences_.empty();
  for (Board* board : boards_) awaits_stream |= board->Poll(*node_);
  node_->RunDue();
  if (stopped_ && io_->idle()) {
    fences_ = {};
    node_.reset();
    stopped_->set_value();
    return Time::max();
  }
  if (gpu_was_busy || io_->Poll()) return Time::min();
  return awaits_stream ? std::min(node_->next_due(), io_->Now() + kStreamPoll) : node_->next_due();
}

void Runtime::Shutdown() {
  const std::scoped_lock registering(registering_);
  std::vector<std::shared_future<void>> returns;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, lending] : pools_) {
      Withdraw(id, ShutDown());
      returns.push_back(lending.returned);
    }
    closed_ = true;
  }
  for (const std::shared_future<void>& returned : returns) returned.wait();

  std::promise<void> stopped;
  const std::future<void> done = stopped.get_future();
  network_->Post([this, stopped = std::move(stopped)]() mutable {
    node_->Close();
    stopped_ = std::move(stopped);
  });
  done.wait();
  network_->Stop();
  io_.reset();
  network_.reset();
  ledger_->Drain();
}

absl::StatusOr<std::unique_ptr<RegisteredPool>> Runtime::Register(const PoolMemory& memory,
                                                                  std::string name) {
  if (name.size() > kMaxNameBytes)
    return Invalid("a pool's name has at most ", kMaxNameBytes, " bytes");
  const std::scoped_lock registering(registering_);
  if (network_ == nullptr) return ShutDown();
  if (memory.gpu) KVHAUL_RETURN_IF_ERROR(UseGpu(*memory.gpu));
  auto pool = std::make_unique<RegisteredPool>(NewId(), std::move(name), memory, config_.path,
                                               network_->context());
  // The loop only borrows the pool, since destroying it may block.
  const auto returned = std::make_shared<std::promise<void>>();
  const std::shared_ptr<const LocalPool> lent(
      pool.get(), [returned](const LocalPool*) { returned->set_value(); });
  const std::scoped_lock lock(mutex_);
  if (pools_.size() >= kMaxPools) {
    return absl::ResourceExhaustedError(absl::StrCat("an agent has at most ", kMaxPools, " pools"));
  }
  pools_[pool->id] = {lent, returned->get_future()};
  KVHAUL_RETURN_IF_ERROR(PostLocked([lent](Node& node) { node.AddPool(*lent); }));
  return pool;
}

absl::Status Runtime::UseGpu(int ordinal) {
  if (gpu_ == ordinal) return absl::OkStatus();
  if (gpu_ >= 0)
    return Invalid("the pool is on GPU ", ordinal, ", but this agent serves GPU ", gpu_.load());
  KVHAUL_ASSIGN_OR_RETURN(auto gpu, Gpu::Create(ordinal, network_->context(), io_->host_ring()));
  gpu_ = ordinal;
  return Post([this, gpu = std::move(gpu)](Node& node) mutable {
    io_->SetGpu(std::move(gpu));
    node.OnGpuAdded();
  });
}

void Runtime::Unregister(uint64_t pool) {
  std::unique_lock lock(mutex_);
  Withdraw(pool, absl::CancelledError("its pool was unregistered"));
  const std::shared_future<void> returned = pools_.at(pool).returned;
  lock.unlock();
  returned.wait();
  lock.lock();
  pools_.erase(pool);
}

void Runtime::Withdraw(uint64_t pool, const absl::Status& cause) {
  std::shared_ptr<const LocalPool> lent = std::move(pools_.at(pool).pool);
  if (lent == nullptr) return;
  network_->Post([this, lent = std::move(lent), cause] { node_->RemovePool(*lent, cause); });
}

absl::StatusOr<transport::CudaEvent> Runtime::Fence(Stream stream) const {
  std::optional<transport::GpuScope> scope;
  if (gpu_ >= 0) scope.emplace(gpu_);
  KVHAUL_RETURN_IF_ERROR(Within(transport::CheckNotCapturing(stream), "`after`"));
  return transport::RecordEvent(stream);
}

absl::StatusOr<std::shared_ptr<Record>> Runtime::Start(Order order) {
  Request& request = order.request;
  transport::CudaEvent fence;
  std::optional<int> fence_gpu;
  if (order.after) {
    KVHAUL_ASSIGN_OR_RETURN(fence, Fence(*order.after));
    if (gpu_ < 0) fence_gpu = transport::CurrentGpu();
  }
  request.id = NewId();
  auto record = std::make_shared<Record>(ledger_, order.peer, request, *order.pool);
  request.fenced = fence != nullptr;
  request.observer = record;

  const std::scoped_lock lock(mutex_);
  if (closed_) return ShutDown();
  request.pool = pools_.at(order.pool->id).pool;
  KVHAUL_RETURN_IF_ERROR(ledger_->Admit(*record));
  KVHAUL_RETURN_IF_ERROR(PostLocked(
      [this, order = std::move(order), fence = std::move(fence), fence_gpu](Node& node) mutable {
        const uint64_t id = order.request.id;
        if (order.store != Record::kNoPeer) {
          node.Park(order.store, std::move(order.request));
        } else if (order.peer == Record::kNoPeer) {
          node.Send(std::move(order.request));
        } else {
          node.Receive(order.peer, std::move(order.request));
        }
        if (fence == nullptr) return;
        // Otherwise polling the event would open a context on GPU 0.
        if (fence_gpu && gpu_ < 0) transport::AdoptGpu(*fence_gpu);
        fences_.Add(*order.after, std::move(fence), [&node, id](const absl::Status& status) {
          status.ok() ? node.Unfence(id) : node.Fail(id, status);
        });
      }));
  return record;
}

Meters Runtime::meters() {
  Meters meters = ledger_->meters();
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, lending] : pools_) {
    if (lending.pool != nullptr)
      meters.pool_bytes[lending.pool->name] += lending.pool->layout->PoolBytes();
  }
  return meters;
}

void Runtime::AddBoard(Board& board) {
  Post([this, &board](Node&) { boards_.push_back(&board); }).IgnoreError();
}

void Runtime::RemoveBoard(Board& board) {
  // Shutdown holds this until the loop has ended.
  const std::scoped_lock registering(registering_);
  std::promise<void> removed;
  const std::future<void> done = removed.get_future();
  const absl::Status posted =
      Post([this, &board, removed = std::move(removed)](Node& node) mutable {
        board.Poll(node);
        std::erase(boards_, &board);
        removed.set_value();
      });
  if (posted.ok()) done.wait();
}

absl::Status Runtime::Post(absl::AnyInvocable<void(Node&)> task) {
  const std::scoped_lock lock(mutex_);
  return PostLocked(std::move(task));
}

absl::Status Runtime::PostLocked(absl::AnyInvocable<void(Node&)> task) {
  if (closed_) return ShutDown();
  network_->Post([this, task = std::move(task)]() mutable { task(*node_); });
  return absl::OkStatus();
}

}  // namespace kvhaul::engine
