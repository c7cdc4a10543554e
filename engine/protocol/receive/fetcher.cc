#include "engine/protocol/receive/fetcher.h"

#include <algorithm>

namespace kvhaul::engine {
namespace {

constexpr int kGpuCopiesUnderWay = 3;
// A launch takes about as long as a GPU needs for this much, so smaller requests share one.
constexpr int64_t kSharedLaunchBytes = 16 << 20;
constexpr size_t kJobsInLaunch = 32;
constexpr size_t kReadBatchesUnderWay = 4;
// A posted read cannot be cancelled, except by closing its endpoint.
constexpr Duration kReadPatience = std::chrono::seconds(1);

}  // namespace

void Fetcher::Add(std::shared_ptr<Leg> leg, Course& course) {
  if (!course.reads_source()) return puller_->Add(std::move(leg), course);
  (course.choice.path == Path::kMapped ? mapped_ : direct_).Add(std::move(leg), course);
  pump_.Soon([this] { Pump(); });
}

void Fetcher::Pump() {
  if (!link_.up()) return;
  while (const Course* course = mapped_.Front()) {
    const bool on_gpu = course->to == Memory::kDevice;
    if (copies_under_way_ >= (on_gpu ? kGpuCopiesUnderWay : 2 * context_.config.host_copiers))
      break;
    StartCopy();
  }
  while (direct_.Front() != nullptr && readers_.size() < kReadBatchesUnderWay) {
    if (reads_ != Reads::kPrepared) return PrepareReads();
    StartRead();
  }
}

void Fetcher::AddBoxes(const LegJob& job, std::vector<kernels::Box>& boxes) {
  for (const Span& span : job.spans)
    boxes.push_back(job.leg->end().CopyFrom(*job.source_end, span));
}

void Fetcher::StartCopy() {
  const Memory from = mapped_.Front()->from;
  const Memory to = mapped_.Front()->to;
  std::vector<LegJob> jobs;
  std::vector<kernels::Box> boxes;
  std::vector<std::shared_ptr<void>> memory;  // The pages at both ends.
  int64_t bytes = 0;
  const auto fits = [&](const Course* next) {
    return next != nullptr && to == Memory::kDevice && next->from == from && next->to == to &&
           jobs.size() < kJobsInLaunch && bytes + next->backlog.bytes() <= kSharedLaunchBytes;
  };
  while (jobs.empty() || fits(mapped_.Front())) {
    const LegJob& job = jobs.emplace_back(mapped_.Take(mapped_.ChunkBytes()));
    AddBoxes(job, boxes);
    memory.push_back(job.leg->remote_pool());
    memory.push_back(job.leg->receive().PassGate());
    bytes += job.bytes;
  }
  ++copies_under_way_;
  context_.io.Copy(std::move(boxes), from, to,
                   [fetcher = weak_from_this(), jobs = std::move(jobs),
                    memory = std::move(memory)](const absl::Status& status) {
                     const std::shared_ptr<Fetcher> self = fetcher.lock();
                     if (self == nullptr) return;
                     for (const LegJob& job : jobs) {
                       status.ok() ? self->OnCopied(job) : job.leg->receive().Fail(status);
                     }
                     --self->copies_under_way_;
                     self->Pump();
                   });
}

// A read that waited for its connection would hold up a cancel just as a posted one does.
void Fetcher::PrepareReads() {
  if (std::exchange(reads_, Reads::kPreparing) == Reads::kPreparing) return;
  link_.AwaitData(stall_);
  link_.channel().PrepareReads([fetcher = weak_from_this()](const absl::Status& status) {
    const std::shared_ptr<Fetcher> self = fetcher.lock();
    if (self == nullptr) return;
    if (!status.ok()) return self->link_.Fail(status);
    self->stall_.Stop();
    self->reads_ = Reads::kPrepared;
    self->Pump();
  });
}

void Fetcher::StartRead() {
  LegJob job = direct_.Take(direct_.ChunkBytes());
  const std::shared_ptr<Leg> leg = readers_.emplace_back(job.leg);
  std::vector<kernels::Box> boxes;
  AddBoxes(job, boxes);
  link_.channel().Read(
      boxes, leg->remote_pool()->access(), *leg->receive().request().pool,
      [fetcher = weak_from_this(), job = std::move(job), source_pool = leg->remote_pool(),
       pages = leg->receive().PassGate()](const absl::Status& status) {
        if (const std::shared_ptr<Fetcher> self = fetcher.lock()) self->OnRead(job, status);
      });
}

void Fetcher::OnRead(const LegJob& job, const absl::Status& status) {
  readers_.erase(std::ranges::find(readers_, job.leg));
  stall_.Stop();
  OnLegClosed();
  if (!status.ok()) return link_.Fail(status);
  OnCopied(job);
  Pump();
}

void Fetcher::OnCopied(const LegJob& job) {
  Course* audit = job.course->audit;
  if (audit == nullptr) return job.leg->OnLanded(job.spans);
  job.AddTo(*audit);
  puller_->Add(job.leg, *audit);
}

void Fetcher::OnLegClosed() {
  if (stall_.running() || std::ranges::all_of(readers_, &Leg::open)) return;
  stall_.Start(kReadPatience, [this] {
    link_.Fail(absl::UnavailableError("the RDMA reads of a failed receive made no progress"));
  });
}

}  // namespace kvhaul::engine
