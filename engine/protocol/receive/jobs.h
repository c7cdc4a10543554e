#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_JOBS_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_JOBS_H_

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/protocol/receive/leg.h"

namespace kvhaul::engine {

// Spans of one leg, and all that their boxes borrow from.
struct LegJob {
  // Makes them the backlog of one of the leg's courses.
  void AddTo(Course& other) const {
    for (const Span& span : spans)
      other.backlog.Add(span, leg->end().route().row_bytes(span.piece));
  }

  std::shared_ptr<Leg> leg;
  Course* course;
  std::shared_ptr<const RouteEnd> source_end;
  std::vector<Span> spans;
  int64_t bytes = 0;
};

// Cuts jobs from the backlogs of courses, in a fair order.
class JobQueue {
 public:
  explicit JobQueue(const NodeConfig& config) : chunk_limit_(config.chunk_limit) {}

  // The course may have gained a backlog.
  void Add(std::shared_ptr<Leg> leg, Course& course) {
    courses_.Raise({std::move(leg), &course}, course.ticket, course.backlog.bytes());
  }

  // The next course of an open leg, if any.
  const Course* Front() {
    while (const auto* front = courses_.front()) {
      if (front->first->open()) return front->second;
      courses_.Serve(front->second->ticket.bytes);
    }
    return nullptr;
  }

  // For that course, which must exist.
  int64_t ChunkBytes() { return std::min(Front()->ChunkBytes(), chunk_limit_); }
  LegJob Take(int64_t max_bytes) {
    const auto& [leg, course] = *courses_.front();
    LegJob job{leg, course, course->source_end, course->backlog.Take(max_bytes)};
    for (const Span& span : job.spans) job.bytes += leg->end().Bytes(span);
    courses_.Serve(job.bytes);
    return job;
  }

 private:
  int64_t chunk_limit_;
  FairQueue<std::pair<std::shared_ptr<Leg>, Course*>> courses_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_JOBS_H_
