#include "engine/protocol/receive/puller.h"

#include "engine/protocol/codec.h"

namespace kvhaul::engine {
namespace {

bool CanShareChunk(const Course& a, const Course& b) {
  // An audit's answer is always empty, so it could not tell that one of the others had ended.
  return !a.is_audit && !b.is_audit && !a.goes_alone && !b.goes_alone &&
         a.choice.wire == b.choice.wire && a.from == b.from && a.to == b.to;
}

}  // namespace

void Puller::Add(std::shared_ptr<Leg> leg, Course& course) {
  queue_.Add(std::move(leg), course);
  RequestSlot();
}

void Puller::RequestSlot() {
  if (!link_.up() || queue_.Front() == nullptr || std::exchange(awaiting_slot_, true)) return;
  context_.receive_slots.Request(std::string(link_.peer().instance()), weak_from_this(),
                                 [this](Slots::Lease lease) {
                                   awaiting_slot_ = false;
                                   if (queue_.Front() != nullptr) Pull(Fill(std::move(lease)));
                                   RequestSlot();
                                 });
}

// Nothing waits for company: the first course is joined by those behind it that fit whole.
Puller::Credit Puller::Fill(Slots::Lease lease) {
  const Course& first = *queue_.Front();
  Credit credit{.chunk = {.id = next_chunk_++,
                          .slot = lease->slot,
                          .wire = first.choice.wire,
                          .memory = first.to,
                          .summed = context_.config.checksums != Checksums::kNever,
                          .audit = first.is_audit,
                          .from_gpu = first.from == Memory::kDevice},
                .lease = std::move(lease)};
  Chunk& chunk = credit.chunk;
  const int64_t limit = queue_.ChunkBytes();
  const auto room = [&] { return limit - NextSpanOffset(chunk.bytes); };
  const auto fits = [&](const Course* next) {
    return next != nullptr && credit.jobs.size() < kMaxShares && CanShareChunk(first, *next) &&
           next->backlog.bytes() <= room();
  };
  while (credit.jobs.empty() || fits(queue_.Front())) {
    const LegJob& job = credit.jobs.emplace_back(queue_.Take(room()));
    const RouteEnd& end = job.leg->end();
    Share& share = credit.shares.emplace_back();
    for (const Span& span : job.spans) {
      const int64_t offset = NextSpanOffset(chunk.bytes);
      share.push_back(chunk.audit ? end.Gather(span, offset) : end.Scatter(span, offset));
      chunk.bytes = offset + share.back().bytes();
    }
  }
  return credit;
}

void Puller::Pull(Credit credit) {
  wire::Pull& pull = *link_.Post().mutable_pull();
  pull.set_chunk(credit.chunk.id);
  pull.set_wire(static_cast<int>(credit.chunk.wire));
  pull.set_summed(credit.chunk.summed);
  pull.set_audit(credit.chunk.audit);
  for (const LegJob& job : credit.jobs) {
    wire::Pull::Share& share = *pull.add_shares();
    share.set_transfer(job.leg->id());
    for (const Span& span : job.spans) Encode(span, *share.add_spans());
  }
  if (awaited_chunks_++ == 0) Watch();
  // The slot stays out of use until the chunk has come or can no longer come, whatever becomes of
  // the receives. The pages do not wait for that.
  const Chunk expected = credit.chunk.OnWire();
  link_.channel().ExpectChunk(expected, [puller = weak_from_this(), credit = std::move(credit)](
                                            const absl::StatusOr<Chunk>& came) mutable {
    const std::shared_ptr<Puller> self = puller.lock();
    if (self == nullptr) return;
    --self->awaited_chunks_;
    self->Watch();
    came.ok() ? self->OnChunk(std::move(credit), *came) : self->link_.Fail(came.status());
  });
}

void Puller::OnChunk(Credit credit, const Chunk& came) {
  if (came.bytes == credit.chunk.OnWire().bytes) {
    credit.chunk.borrowed = came.borrowed;
    return Land(std::move(credit));
  }
  // A send has ended, and its refusal is on its way. Any others ask again, one by one.
  if (credit.jobs.size() == 1) return;
  for (const LegJob& job : credit.jobs) {
    job.course->goes_alone = true;
    job.AddTo(*job.course);
    Add(job.leg, *job.course);
  }
}

void Puller::Land(Credit credit) {
  std::vector<LegJob> jobs;
  std::vector<Share> shares;
  std::vector<std::shared_ptr<void>> held;
  for (size_t i = 0; i < credit.jobs.size(); ++i) {
    std::shared_ptr<void> pages = credit.jobs[i].leg->receive().PassGate();
    if (pages == nullptr) continue;
    held.push_back(std::move(pages));
    jobs.push_back(std::move(credit.jobs[i]));
    shares.push_back(std::move(credit.shares[i]));
  }
  if (jobs.empty()) return;
  const Chunk& chunk = credit.chunk;
  Summed done = [jobs = std::move(jobs), chunk, lease = std::move(credit.lease),
                 held = std::move(held)](const absl::StatusOr<Sums>& sums) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      Leg& leg = *jobs[i].leg;
      if (!sums.ok()) {
        leg.receive().Fail(sums.status());
        continue;
      }
      leg.digest().Add(chunk, (*sums)[i]);
      leg.OnLanded(jobs[i].spans);
    }
  };
  if (chunk.audit) return context_.io.Gather(std::move(shares), chunk, std::move(done));
  context_.io.Scatter(std::move(shares), chunk, std::move(done));
}

void Puller::Watch() { awaited_chunks_ == 0 ? watch_.Stop() : link_.AwaitData(watch_); }

}  // namespace kvhaul::engine
