#include "tests/simulation/network.h"

#include <algorithm>

namespace kvhaul::simulation {
namespace {

using engine::Chunk;
using Completion = absl::AnyInvocable<void(absl::StatusOr<int64_t>)>;

Completion WithoutCount(engine::Done done) {
  return [done = std::move(done)](const absl::StatusOr<int64_t>& bytes) mutable {
    done(bytes.status());
  };
}

}  // namespace

// One end of a connection. It outlives its channel, as the packets on their way do.
class Network::End {
 public:
  End(Network& network, Process& process)
      : network_(network), world_(network.world_), process_(process), id_(network.ends_.size()) {}

  bool Joins(const Process& near, const Process& far) const {
    return &process_ == &near && peer_ != nullptr && &peer_->process_ == &far;
  }

  void Join(End& peer) {
    peer_ = &peer;
    peer.peer_ = this;
  }

  void SetListener(engine::Channel::Listener* listener) { listener_ = listener; }

  // Runs a task at the far end, after all that was sent before.
  void InOrder(Task task) {
    last_arrival_ = std::max(last_arrival_, world_.now() + world_.dice.UpTo(world_.pace.control));
    world_.At(last_arrival_, std::move(task));
  }

  void Post(std::string envelope) {
    if (process_.dead()) return;
    for (Tap& tap : network_.taps_) tap(process_, id_, envelope);
    InOrder([this, envelope = std::move(envelope)]() mutable {
      if (peer_ != nullptr && !cut_) peer_->Deliver(std::move(envelope));
    });
  }

  void SendChunk(const Chunk& chunk, engine::Done done) {
    const int operation = Begin(chunk, WithoutCount(std::move(done)));
    world_.Within(world_.pace.data, [this, chunk, operation] {
      if (!operations_.contains(operation) || !CarriesData() || world_.Strikes(kLostData)) return;
      peer_->Land(chunk.id, process_.Slot(chunk));
      Finish(operation, chunk.bytes);
    });
  }

  void ExpectChunk(const Chunk& chunk, Completion done) {
    expected_.emplace(chunk.id, Begin(chunk, std::move(done)));
  }

  void PrepareReads(engine::Done done) {
    ++network_.connecting_;
    const int operation =
        Begin({}, WithoutCount([this, done = std::move(done)](const absl::Status& status) mutable {
                --network_.connecting_;
                done(status);
              }));
    if (world_.Strikes(kLostData)) return;
    world_.Within(world_.pace.data, [this, operation] {
      prepared_ = CarriesData();
      if (prepared_) Finish(operation, 0);
    });
  }

  void Read(const std::vector<kernels::Box>& boxes, engine::Done done) {
    if (!prepared_) world_.Violate(process_.name(), " reads before it has connected");
    if (++reads_ > kMostReads) world_.Violate(process_.name(), " reads past its window");
    const int operation =
        Begin({}, WithoutCount([this, done = std::move(done)](const absl::Status& status) mutable {
                --reads_;
                done(status);
              }));
    if (world_.Strikes(kLostData)) return;
    const auto read = [this, operation](uintptr_t from, uintptr_t to, int64_t bytes) {
      if (!operations_.contains(operation) || !CarriesData()) return;
      const Arena* source = network_.memory_.Find(from, bytes);
      if (source == nullptr || source->owner != peer_->process_.id() || !source->registered) {
        return Finish(operation, absl::UnavailableError("remote access error"));
      }
      process_.WriteRead(to, source->At(from, bytes));
    };
    const Duration duration = process_.MoveWithin(world_.pace.data, boxes, read);
    // The tables of the boxes last only as long as the callback does.
    operations_.at(operation).not_before = world_.now() + duration;
    world_.After(duration, [this, operation] {
      if (CarriesData()) Finish(operation, 0);
    });
  }

  void HangUp() {
    listener_ = nullptr;
    AbortSoon();
    InOrder([this] {
      if (peer_ != nullptr && !cut_) peer_->Lose(absl::UnavailableError("it hung up"));
    });
  }

  void Cut(bool noticed) {
    cut_ = true;
    if (!noticed) return;
    AbortSoon();
    world_.Within(world_.pace.control, [this] { Lose(absl::UnavailableError("it was reset")); });
  }

  void Lose(absl::Status cause) {
    process_.Complete([this, cause = std::move(cause)] {
      if (listener_ != nullptr) std::exchange(listener_, nullptr)->OnLost(cause);
    });
  }

 private:
  static constexpr int kMostReads = 4;

  struct Operation {
    Chunk chunk;
    Completion done;
    Time not_before;
  };

  bool CarriesData() const { return !cut_ && !process_.dead() && !peer_->process_.dead(); }

  void Deliver(std::string envelope) {
    process_.Complete([this, envelope = std::move(envelope)] {
      if (listener_ != nullptr) listener_->OnEnvelope(envelope);
    });
  }

  void Land(uint64_t chunk, std::span<const Cell> cells) {
    const auto credit = expected_.extract(chunk);
    const auto operation = credit ? operations_.find(credit.mapped()) : operations_.end();
    if (operation == operations_.end())
      return Lose(absl::InternalError("a chunk without a credit"));
    const std::span<Cell> slot = process_.Slot(operation->second.chunk);
    if (!cells.empty() && cells.size() != slot.size()) {
      return Finish(operation->first, absl::InternalError("a chunk of the wrong size"));
    }
    std::ranges::copy(cells, slot.begin());
    if (!cells.empty() && world_.Strikes(kDamagedChunk)) world_.dice.Among(slot).Damage();
    Finish(operation->first, cells.size());
  }

  int Begin(const Chunk& chunk, Completion done) {
    process_.Occupy(chunk);
    operations_.emplace(next_operation_, Operation{chunk, std::move(done)});
    return next_operation_++;
  }

  void Finish(int operation, absl::StatusOr<int64_t> result) {
    auto entry = operations_.extract(operation);
    if (entry.empty()) return;
    const Time time =
        std::max(entry.mapped().not_before, world_.now() + world_.dice.UpTo(world_.pace.data));
    Task complete = [this, over = std::move(entry.mapped()), result = std::move(result)]() mutable {
      process_.Vacate(over.chunk);
      over.done(result);
    };
    world_.At(time, [this, complete = std::move(complete)]() mutable {
      process_.Complete(std::move(complete));
    });
  }

  // Until then, bytes may still land.
  void AbortSoon() {
    world_.Within(world_.pace.data, [this] {
      while (!operations_.empty()) {
        Finish(operations_.begin()->first, absl::UnavailableError("the connection was closed"));
      }
      expected_.clear();
    });
  }

  Network& network_;
  World& world_;
  Process& process_;
  int id_;
  End* peer_ = nullptr;
  engine::Channel::Listener* listener_ = nullptr;
  bool cut_ = false;
  Time last_arrival_;
  int next_operation_ = 0;
  bool prepared_ = false;
  int reads_ = 0;
  std::map<int, Operation> operations_;
  std::map<uint64_t, int> expected_;  // Operations, by chunk.
};

class Network::Handle final : public engine::Channel {
 public:
  Handle(End& end, bool rdma) : end_(end), rdma_(rdma) {}
  ~Handle() override { end_.HangUp(); }

  void SetListener(Listener& listener) override { end_.SetListener(&listener); }
  void Admit() override {}
  engine::Medium medium() const override {
    return {rdma_ ? engine::Wire::kRdma : engine::Wire::kTcp};
  }
  void Post(std::string envelope) override { end_.Post(std::move(envelope)); }
  void SendChunk(const Chunk& chunk, engine::Done done) override {
    end_.SendChunk(chunk, std::move(done));
  }
  void ExpectChunk(const Chunk& chunk, engine::Arrived done) override {
    end_.ExpectChunk(chunk, [came = chunk,
                             done = std::move(done)](const absl::StatusOr<int64_t>& bytes) mutable {
      if (!bytes.ok()) return done(bytes.status());
      came.bytes = *bytes;
      done(came);
    });
  }
  void PrepareReads(engine::Done done) override { end_.PrepareReads(std::move(done)); }
  void Read(const std::vector<kernels::Box>& boxes, const wire::Access&, const engine::LocalPool&,
            engine::Done done) override {
    end_.Read(boxes, std::move(done));
  }

 private:
  End& end_;
  bool rdma_;
};

Network::Network(World& world, AddressSpace& memory, bool rdma)
    : world_(world), memory_(memory), rdma_(rdma) {}

Network::~Network() = default;

Network::End& Network::NewEnd(Process& process) {
  return *ends_.emplace_back(std::make_unique<End>(*this, process));
}

std::unique_ptr<engine::Channel> Network::Dial(Process& from, const std::string& address) {
  End& caller = NewEnd(from);
  caller.InOrder([this, &caller, address] { Accept(caller, address); });
  return std::make_unique<Handle>(caller, rdma_);
}

void Network::Accept(End& caller, const std::string& address) {
  const auto listener = listeners_.find(address);
  if (listener == listeners_.end() || listener->second->closed()) {
    return caller.Lose(absl::UnavailableError("nothing is listening there"));
  }
  End& called = NewEnd(*listener->second);
  called.Join(caller);
  listener->second->Call([channel = std::make_unique<Handle>(called, rdma_)](
                             engine::Node& node) mutable { node.Accept(std::move(channel)); });
}

bool Network::Cut(const Process& a, const Process& b, bool noticed) {
  bool any = false;
  for (const std::unique_ptr<End>& end : ends_) {
    if (!end->Joins(a, b) && !end->Joins(b, a)) continue;
    end->Cut(noticed);
    any = true;
  }
  return any;
}

}  // namespace kvhaul::simulation
