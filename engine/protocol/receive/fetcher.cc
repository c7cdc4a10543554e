#include "engine/protocol/receive/fetcher.h"

#include <algorithm>

#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

constexpr int kGpuCopiesUnderWay = 3;
// A launch takes about as long as a GPU needs for this much, so smaller requests share one.
constexpr int64_t kSharedLaunchBytes = 16 << 20;
constexpr size_t kJobsInLaunch = 32;
constexpr int kReadBatchesUnderWay = 4;
// A posted read cannot be cancelled, except by closing its endpoint.
constexpr Duration kReadPatience = std::chrono::seconds(1);

// Heartbeats prove only the control link, and a dead lane would keep its slots for ever.
constexpr Duration kChunkPatience = std::chrono::seconds(30);

}  // namespace

void Fetcher::Queue::Add(std::shared_ptr<Leg> leg, Course& course) {
  courses_.Raise({std::move(leg), &course}, course.ticket, course.backlog.bytes());
}

const Course* Fetcher::Queue::Front() {
  while (const auto* front = courses_.front()) {
    if (front->first->open()) return front->second;
    courses_.Serve(front->second->ticket.bytes);
  }
  return nullptr;
}

Fetcher::Job Fetcher::Queue::Take(int64_t max_bytes) {
  const auto& [leg, course] = *courses_.front();
  Job job{leg, course, course->source_end, course->backlog.Take(max_bytes)};
  for (const Span& span : job.spans) job.bytes += leg->end().Bytes(span);
  courses_.Serve(job.bytes);
  return job;
}

void Fetcher::Add(std::shared_ptr<Leg> leg, Course& course) {
  Queue* queue = &staged_;
  if (course.choice.path == Path::kMapped) queue = &mapped_;
  if (course.choice.path == Path::kDirect) queue = &direct_;
  queue->Add(std::move(leg), course);
  pump_.Soon([this] { Pump(); });
}

void Fetcher::Pump() {
  if (!link_.up()) return;
  while (const Course* course = mapped_.Front()) {
    const bool on_gpu = course->to == Memory::kDevice;
    if (mapped_.under_way >= (on_gpu ? kGpuCopiesUnderWay : 2 * context_.config.host_copiers))
      break;
    StartCopy();
  }
  while (direct_.Front() != nullptr && direct_.under_way < kReadBatchesUnderWay) StartRead();
  if (staged_.Front() == nullptr || std::exchange(awaiting_slot_, true)) return;
  context_.receive_slots.Request(std::string(link_.peer().instance()), weak_from_this(),
                                 [this](const Slots::Lease& lease) {
                                   awaiting_slot_ = false;
                                   if (staged_.Front() != nullptr) Pull(lease);
                                   Pump();
                                 });
}

Fetcher::Job Fetcher::Take(Queue& queue) const {
  return queue.Take(std::min(queue.Front()->ChunkBytes(), context_.config.chunk_limit));
}

void Fetcher::AddBoxes(const Job& job, std::vector<kernels::Box>& boxes) {
  for (const Span& span : job.spans)
    boxes.push_back(job.leg->end().CopyFrom(*job.source_end, span));
}

void Fetcher::StartCopy() {
  const Memory from = mapped_.Front()->from;
  const Memory to = mapped_.Front()->to;
  std::vector<Job> jobs;
  std::vector<kernels::Box> boxes;
  std::vector<std::shared_ptr<void>> memory;  // The pages at both ends.
  int64_t bytes = 0;
  const auto fits = [&](const Course* next) {
    return next != nullptr && to == Memory::kDevice && next->from == from && next->to == to &&
           jobs.size() < kJobsInLaunch && bytes + next->backlog.bytes() <= kSharedLaunchBytes;
  };
  while (jobs.empty() || fits(mapped_.Front())) {
    const Job& job = jobs.emplace_back(Take(mapped_));
    AddBoxes(job, boxes);
    memory.push_back(job.leg->remote_pool());
    memory.push_back(job.leg->receive().PassGate());
    bytes += job.bytes;
  }
  ++mapped_.under_way;
  context_.io.Copy(std::move(boxes), from, to,
                   [fetcher = weak_from_this(), jobs = std::move(jobs),
                    memory = std::move(memory)](const absl::Status& status) {
                     const std::shared_ptr<Fetcher> self = fetcher.lock();
                     if (self == nullptr) return;
                     for (const Job& job : jobs) {
                       status.ok() ? self->OnCopied(job) : job.leg->receive().Fail(status);
                     }
                     --self->mapped_.under_way;
                     self->Pump();
                   });
}

void Fetcher::StartRead() {
  Job job = Take(direct_);
  const std::shared_ptr<Leg> leg = readers_.emplace_back(job.leg);
  std::vector<kernels::Box> boxes;
  AddBoxes(job, boxes);
  ++direct_.under_way;
  link_.channel().Read(
      boxes, leg->remote_pool()->access(), *leg->receive().request().pool,
      [fetcher = weak_from_this(), job = std::move(job), source_pool = leg->remote_pool(),
       pages = leg->receive().PassGate()](const absl::Status& status) {
        if (const std::shared_ptr<Fetcher> self = fetcher.lock()) self->OnRead(job, status);
      });
}

void Fetcher::OnRead(const Job& job, const absl::Status& status) {
  --direct_.under_way;
  readers_.erase(std::ranges::find(readers_, job.leg));
  stall_.Stop();
  OnLegClosed();
  if (!status.ok()) return link_.Fail(status);
  OnCopied(job);
  Pump();
}

void Fetcher::OnCopied(const Job& job) {
  Course* audit = job.course->audit;
  if (audit == nullptr) return job.leg->OnLanded(job.spans);
  for (const Span& span : job.spans) {
    audit->backlog.Add(span, job.leg->end().route().row_bytes(span.piece));
  }
  staged_.Add(job.leg, *audit);
}

void Fetcher::OnLegClosed() {
  if (stall_.running() || std::ranges::all_of(readers_, &Leg::open)) return;
  stall_.Start(kReadPatience, [this] {
    link_.Fail(absl::UnavailableError("the RDMA reads of a failed receive made no progress"));
  });
}

void Fetcher::Pull(const Slots::Lease& lease) {
  Job job = Take(staged_);
  const Leg& leg = *job.leg;
  const Course& course = *job.course;
  Chunk chunk{.id = next_chunk_++,
              .slot = lease->slot,
              .wire = course.choice.wire,
              .memory = course.to,
              .summed = context_.config.checksums != Checksums::kNever,
              .audit = course.is_audit};
  wire::Pull& pull = *link_.Post().mutable_pull();
  pull.set_transfer(leg.id());
  pull.set_chunk(chunk.id);
  pull.set_wire(static_cast<int>(chunk.wire));
  pull.set_summed(chunk.summed);
  pull.set_audit(chunk.audit);
  std::vector<kernels::Box> boxes;
  for (const Span& span : job.spans) {
    Encode(span, *pull.add_spans());
    const int64_t offset = NextSpanOffset(chunk.bytes);
    boxes.push_back(chunk.audit ? leg.end().Gather(span, offset) : leg.end().Scatter(span, offset));
    chunk.bytes = offset + boxes.back().bytes();
  }
  if (staged_.under_way++ == 0) WatchChunks();
  // The slot stays out of use until the chunk has come or can no longer come, whatever becomes of
  // the receive. The pages do not wait for that.
  link_.channel().ExpectChunk(
      chunk.OnWire(), [fetcher = weak_from_this(), job = std::move(job), boxes = std::move(boxes),
                       chunk, lease](const absl::StatusOr<Chunk>& came) mutable {
        const std::shared_ptr<Fetcher> self = fetcher.lock();
        if (self == nullptr) return;
        --self->staged_.under_way;
        self->WatchChunks();
        if (!came.ok()) return self->link_.Fail(came.status());
        if (came->bytes != chunk.OnWire().bytes) return;  // The source's refusal is on its way.
        chunk.borrowed = came->borrowed;
        self->Land(std::move(job), std::move(boxes), chunk, lease);
      });
}

void Fetcher::WatchChunks() {
  if (staged_.under_way == 0) return chunk_watch_.Stop();
  const Duration patience = std::max(kChunkPatience, 2 * context_.config.silence_limit);
  chunk_watch_.Start(patience, [this, patience] {
    link_.Fail(absl::UnavailableError(
        absl::StrCat("it answers, but no data has come for ", ToString(patience))));
  });
}

void Fetcher::Land(Job job, std::vector<kernels::Box> boxes, const Chunk& chunk,
                   Slots::Lease lease) {
  std::shared_ptr<void> pages = job.leg->receive().PassGate();
  if (pages == nullptr) return;
  Summed done = [job = std::move(job), chunk, lease = std::move(lease),
                 pages = std::move(pages)](const absl::StatusOr<uint64_t>& sum) {
    if (!sum.ok()) return job.leg->receive().Fail(sum.status());
    job.leg->digest().Add(chunk, *sum);
    job.leg->OnLanded(job.spans);
  };
  if (chunk.audit) return context_.io.Gather(std::move(boxes), chunk, std::move(done));
  context_.io.Scatter(std::move(boxes), chunk, std::move(done));
}

}  // namespace kvhaul::engine
