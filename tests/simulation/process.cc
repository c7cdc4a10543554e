#include "tests/simulation/process.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "engine/layout/sizes.h"
#include "kernels/checksum.h"
#include "kernels/strips.h"
#include "tests/simulation/network.h"

namespace kvhaul::simulation {
namespace {

using engine::Chunk;
using engine::Share;
using kernels::Box;

constexpr Duration kLongestBatch = std::chrono::microseconds(50);

struct Mapping : engine::MappedPool {
  const Arena* arena = nullptr;
};

}  // namespace

Process::Process(World& world, AddressSpace& memory, Network& network, engine::NodeConfig config)
    : world_(world),
      memory_(memory),
      network_(network),
      config_(std::move(config)),
      born_(world.now()),
      node_(*this, config_) {
  network_.Listen(*this);
  WakeAt(born_);
}

void Process::Complete(Task task) {
  if (frozen_) return after_thaw_.push_back(std::move(task));
  std::exchange(task, nullptr)();
  // A real loop may run several tasks before it looks at its timers.
  if (!closed_ && world_.dice.OneIn(4)) return WakeAt(Now() + world_.dice.UpTo(kLongestBatch));
  Turn();
}

void Process::Call(absl::AnyInvocable<void(engine::Node&)> call) {
  Complete([this, call = std::move(call)]() mutable {
    if (!closed_) call(node_);
  });
}

void Process::CompleteAfter(Duration delay, Task task) {
  world_.After(delay, [this, task = std::move(task)]() mutable { Complete(std::move(task)); });
}

void Process::Turn() {
  node_.RunDue();
  if (!closed_) WakeAt(node_.next_due());
}

void Process::WakeAt(Time time) {
  if (time >= wake_) return;
  wake_ = time;
  world_.At(time, [this, time] {
    if (wake_ != time) return;
    wake_ = Time::max();
    if (!frozen_) Turn();
  });
}

void Process::Freeze(Duration duration) {
  frozen_ = true;
  world_.After(duration, [this] { Thaw(); });
}

void Process::Thaw() {
  frozen_ = false;
  for (Task& task : std::exchange(after_thaw_, {})) Complete(std::move(task));
  Turn();
}

void Process::Die() {
  dead_ = true;
  Thaw();
}

void Process::Close() {
  Call([this](engine::Node& node) {
    closed_ = true;
    node.Close();
  });
}

void Process::Occupy(const Chunk& chunk) {
  if (chunk.bytes != 0 && !occupied_.insert(chunk.slot).second) {
    world_.Violate(name(), " uses slot ", chunk.slot, " for two things at once");
  }
}

void Process::Vacate(const Chunk& chunk) {
  if (chunk.bytes != 0) occupied_.erase(chunk.slot);
}

std::span<Cell> Process::Slot(const Chunk& chunk) {
  std::vector<Cell>& slot = slots_.at(chunk.slot);
  if (std::ssize(slot) < chunk.bytes) slot.resize(chunk.bytes);
  return std::span(slot).first(chunk.bytes);
}

Duration Process::MoveWithin(Duration longest, const std::vector<Box>& boxes, Mover mover) {
  const Duration duration = world_.dice.UpTo(longest);
  const auto shared = std::make_shared<Mover>(std::move(mover));
  for (const Box& box : boxes) {
    world_.After(Duration(world_.dice.Between(0, duration.count())), [this, box, shared] {
      if (dead_) return;
      int64_t runs = 0;
      kernels::ForEachStrip(box, [&](const kernels::Strip& strip) {
        for (int64_t i = 0; i < strip.count; ++i, ++runs) {
          (*shared)(strip.src + i * strip.src_stride, strip.dst + i * strip.dst_stride,
                    strip.bytes);
        }
      });
      world_.Count("fragments", runs);
    });
  }
  return duration;
}

void Process::WriteRead(uintptr_t to, std::span<const Cell> cells) {
  memory_.Write(id(), to, cells);
  if (config_.checksums != Checksums::kAlways || !world_.Strikes(kDamagedRead)) return;
  if (Arena* arena = memory_.Find(to, 1)) arena->cells[to - arena->base].Damage();
}

std::string Process::RandomBytes(size_t count) {
  std::string bytes(count, 0);
  for (char& byte : bytes) byte = world_.dice.Below(256);
  return bytes;
}

std::unique_ptr<engine::Channel> Process::Dial(const std::string& address) {
  return network_.Dial(*this, address);
}

void Process::Launch(const std::vector<Box>& boxes, Mover mover, engine::Done done) {
  const bool fails = world_.Strikes(kFailedCopy);
  if (fails) mover = [](uintptr_t, uintptr_t, int64_t) {};
  CompleteAfter(MoveWithin(world_.pace.copy, boxes, std::move(mover)),
                [fails, done = std::move(done)]() mutable {
                  done(fails ? absl::InternalError("the copy failed") : absl::OkStatus());
                });
}

void Process::Stage(const std::vector<Share>& shares, const Chunk& chunk, bool from_slot,
                    Stager stager, engine::Summed done) {
  if (chunk.bytes > engine::kSlotBytes) return world_.Violate("a chunk is larger than a slot");
  if (shares.size() > engine::kMaxShares) return world_.Violate("a chunk has too many shares");
  Occupy(chunk);
  if (shares.size() > 1) world_.Count("shared chunk");
  std::vector<Box> boxes;
  std::map<uintptr_t, size_t> share_from;  // By the offset of each of its boxes.
  for (size_t i = 0; i < shares.size(); ++i) {
    for (const Box& box : shares[i]) {
      boxes.push_back(box);
      share_from[(from_slot ? box.src : box.dst).base] = i;
    }
  }
  const auto sums = std::make_shared<engine::Sums>(shares.size());
  Mover mover = [=, this, stager = std::move(stager)](uintptr_t from, uintptr_t to,
                                                      int64_t bytes) mutable {
    uintptr_t offset = from_slot ? from : to;
    if (offset + bytes > Slot(chunk).size()) return world_.Violate("a copy overruns its chunk");
    const std::span<Cell> staged = Slot(chunk).subspan(offset, bytes);
    stager(from_slot ? to : from, staged);
    uint64_t& of_share = (*sums)[std::prev(share_from.upper_bound(offset))->second];
    kernels::Checksum sum;
    for (const Cell cell : staged) sum.AddWord(offset++, cell.place, cell.send);
    if (chunk.summed) of_share += sum.value();
  };
  Launch(boxes, std::move(mover),
         [this, chunk, sums, done = std::move(done)](const absl::Status& status) mutable {
           Vacate(chunk);
           if (!status.ok()) return done(status);
           done(*sums);
         });
}

void Process::Gather(std::vector<Share> shares, const Chunk& chunk, engine::Summed done) {
  const bool audits_receive = chunk.slot >= engine::kSlotsEachWay;
  if (audits_receive) world_.Count("audit");
  const Use use = audits_receive ? Use::kWritten : Use::kOffered;
  const auto read = [this, use](uintptr_t address, std::span<Cell> staged) {
    std::ranges::copy(memory_.Read(id(), address, staged.size(), use), staged.begin());
  };
  Stage(shares, chunk, /*from_slot=*/false, read, std::move(done));
}

void Process::Scatter(std::vector<Share> shares, const Chunk& chunk, engine::Summed done) {
  const auto write = [this](uintptr_t address, std::span<Cell> staged) {
    memory_.Write(id(), address, staged);
  };
  Stage(shares, chunk, /*from_slot=*/true, write, std::move(done));
}

void Process::Copy(std::vector<Box> boxes, Memory, Memory, engine::Done done) {
  const auto copy = [this](uintptr_t from, uintptr_t to, int64_t bytes) {
    const Arena* source = memory_.Find(from, bytes);
    if (!mapped_.contains(source)) return world_.Violate(name(), " reads what it has not mapped");
    WriteRead(to, source->At(from, bytes));
  };
  world_.Count("copies");
  Launch(boxes, copy, std::move(done));
}

// As strict as a real mapping, and no stricter: each buffer must lie within what was shared.
engine::Io::Mapped Process::OpenMapping(const wire::Access& access, const Layout& layout) {
  uintptr_t base = 0;
  auto mapping = std::make_unique<Mapping>();
  if (absl::SimpleAtoi(access.sharing(), &base)) mapping->arena = memory_.Find(base, 0);
  if (mapping->arena == nullptr || !mapping->arena->registered || world_.Strikes(kFailedMapping)) {
    return absl::NotFoundError("the pool cannot be mapped");
  }
  mapping->addresses = engine::AddressesOf(access);
  for (const bool state : {false, true}) {
    const std::vector<uintptr_t>& starts = state ? mapping->addresses.state : mapping->addresses.kv;
    const std::vector<engine::BufferShape> shapes = engine::BufferShapes(layout, state);
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (shapes[i].length != 0 && memory_.Find(starts.at(i), shapes[i].length) != mapping->arena) {
        return absl::OutOfRangeError("a buffer lies outside what was shared");
      }
    }
  }
  mapping->gpu_can_read_host = true;
  mapped_.insert(mapping->arena);
  return mapping;
}

void Process::Map(const wire::Access& access, std::shared_ptr<const Layout> layout,
                  absl::AnyInvocable<void(Mapped)> done) {
  CompleteAfter(world_.dice.UpTo(4 * world_.pace.copy),
                [this, access, layout = std::move(layout), done = std::move(done)]() mutable {
                  done(OpenMapping(access, *layout));
                });
}

void Process::Unmap(std::unique_ptr<engine::MappedPool> pool, Task done) {
  if (pool != nullptr) mapped_.erase(mapped_.find(static_cast<Mapping&>(*pool).arena));
  CompleteAfter(world_.dice.UpTo(world_.pace.copy), std::move(done));
}

}  // namespace kvhaul::simulation
