#include "engine/protocol/receive/fetcher.h"

#include <algorithm>

#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int kGpuCopiesUnderWay = 2;
constexpr int kReadBatchesUnderWay = 4;
constexpr int64_t kReadsInBatch = 256;
// A posted read cannot be cancelled, except by closing its endpoint.
constexpr Duration kReadPatience = std::chrono::seconds(1);

}  // namespace

const Fetcher::Turn* Fetcher::Queue::Front() {
  while (!turns.empty() && !turns.front().leg->open()) turns.pop_front();
  return turns.empty() ? nullptr : &turns.front();
}

void Fetcher::Add(std::shared_ptr<Leg> leg, Course& course) {
  Queue* queue = &staged_;
  if (course.choice.path == Path::kMapped) queue = &mapped_;
  if (course.choice.path == Path::kDirect) queue = &direct_;
  queue->turns.push_back({std::move(leg), &course});
  Pump();
}

void Fetcher::Pump() {
  if (!link_.up()) return;
  while (const Turn* turn = mapped_.Front()) {
    const bool on_gpu = turn->course->to == Memory::kDevice;
    if (mapped_.under_way >= (on_gpu ? kGpuCopiesUnderWay : 2 * context_.config.host_copiers))
      break;
    StartOwnRead(mapped_);
  }
  while (direct_.Front() != nullptr && direct_.under_way < kReadBatchesUnderWay)
    StartOwnRead(direct_);
  if (staged_.Front() == nullptr || std::exchange(awaiting_slot_, true)) return;
  context_.receive_slots.Request(std::string(link_.peer().instance()), weak_from_this(),
                                 [this](const Slots::Lease& lease) {
                                   awaiting_slot_ = false;
                                   if (staged_.Front() != nullptr) Pull(lease);
                                   Pump();
                                 });
}

// Large enough that the cost of a chunk vanishes, and small enough to keep every stage busy and a
// cancel quick.
int64_t Fetcher::ChunkBytes(const Course& course) const {
  if (course.choice.path == Path::kDirect)
    return std::min(4 * kMiB, kReadsInBatch * course.shortest_run);
  if (course.choice.path == Path::kMapped && course.to == Memory::kDevice) {
    return course.from == Memory::kDevice ? 512 * kMiB : 32 * kMiB;
  }
  if (course.choice.wire == Wire::kCudaIpc || course.choice.wire == Wire::kNccl) return kSlotBytes;
  return std::clamp(course.bytes / 16, kMiB / 4, kSlotBytes);
}

Fetcher::Job Fetcher::Take(Queue& queue) {
  Job job{std::move(queue.turns.front())};
  queue.turns.pop_front();
  Course& course = *job.turn.course;
  job.spans = course.backlog.Take(std::min(ChunkBytes(course), context_.config.chunk_limit));
  for (const Span& span : job.spans) job.bytes += job.turn.leg->end().Bytes(span);
  if (!course.backlog.empty()) queue.turns.push_back(job.turn);
  return job;
}

// On the mapped and direct paths, the source does nothing.
void Fetcher::StartOwnRead(Queue& queue) {
  Job job = Take(queue);
  const std::shared_ptr<Leg> leg = job.turn.leg;
  const Course& course = *job.turn.course;
  std::vector<kernels::Box> boxes;
  boxes.reserve(job.spans.size());
  for (const Span& span : job.spans) boxes.push_back(leg->end().CopyFrom(*course.source_end, span));
  ++queue.under_way;
  Done done = [fetcher = weak_from_this(), job = std::move(job), source_pool = leg->remote_pool(),
               pages = leg->receive().PassGate()](const absl::Status& status) {
    if (const std::shared_ptr<Fetcher> self = fetcher.lock()) self->OnOwnRead(job, status);
  };
  if (course.choice.path == Path::kMapped) {
    context_.io.Copy(std::move(boxes), course.from, course.to, std::move(done));
  } else {
    readers_.push_back(leg);
    link_.channel().Read(boxes, leg->remote_pool()->access(), *leg->receive().request().pool,
                         std::move(done));
  }
}

void Fetcher::OnOwnRead(const Job& job, const absl::Status& status) {
  const std::shared_ptr<Leg>& leg = job.turn.leg;
  const bool direct = job.turn.course->choice.path == Path::kDirect;
  --(direct ? direct_ : mapped_).under_way;
  if (direct) {
    readers_.erase(std::ranges::find(readers_, leg, &std::weak_ptr<Leg>::lock));
    stall_.Stop();
    OnLegClosed();
  }
  if (status.ok()) {
    leg->OnLanded(job.bytes);
  } else if (direct) {
    link_.Fail(status);
  } else {
    leg->receive().Fail(status);
  }
  Pump();
}

void Fetcher::OnLegClosed() {
  const auto closed = [](const std::weak_ptr<Leg>& leg) { return !leg.lock()->open(); };
  if (stall_.running() || std::ranges::none_of(readers_, closed)) return;
  stall_.Start(kReadPatience, [this] {
    link_.Fail(absl::UnavailableError("the RDMA reads of a failed receive made no progress"));
  });
}

void Fetcher::Pull(const Slots::Lease& lease) {
  Job job = Take(staged_);
  const Leg& leg = *job.turn.leg;
  const Course& course = *job.turn.course;
  Chunk chunk{
      .id = next_chunk_++, .slot = lease->slot, .wire = course.choice.wire, .memory = course.to};
  wire::Pull& pull = *link_.Post().mutable_pull();
  pull.set_transfer(leg.id());
  pull.set_chunk(chunk.id);
  pull.set_wire(static_cast<int>(chunk.wire));
  std::vector<kernels::Box> boxes;
  for (const Span& span : job.spans) {
    Encode(span, *pull.add_spans());
    const int64_t offset = NextSpanOffset(chunk.bytes);
    boxes.push_back(leg.end().Scatter(span, offset));
    chunk.bytes = offset + boxes.back().bytes();
  }
  // The slot stays out of use until the chunk has come or can no longer come, whatever becomes of
  // the receive. The pages do not wait for that.
  link_.channel().ExpectChunk(
      chunk, [fetcher = weak_from_this(), job = std::move(job), boxes = std::move(boxes), chunk,
              lease](const absl::StatusOr<int64_t>& bytes) mutable {
        const std::shared_ptr<Fetcher> self = fetcher.lock();
        if (self == nullptr) return;
        if (!bytes.ok()) return self->link_.Fail(bytes.status());
        // An empty chunk means that the source's refusal is on its way.
        if (*bytes == chunk.bytes)
          self->Scatter(std::move(job), std::move(boxes), chunk, std::move(lease));
      });
}

void Fetcher::Scatter(Job job, std::vector<kernels::Box> boxes, const Chunk& chunk,
                      Slots::Lease lease) {
  std::shared_ptr<void> pages = job.turn.leg->receive().PassGate();
  if (pages == nullptr) return;
  context_.io.Scatter(std::move(boxes), chunk,
                      [job = std::move(job), lease = std::move(lease),
                       pages = std::move(pages)](const absl::Status& status) {
                        if (!status.ok()) return job.turn.leg->receive().Fail(status);
                        job.turn.leg->OnLanded(job.bytes);
                      });
}

}  // namespace kvhaul::engine
