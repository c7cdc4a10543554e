#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_COURSES_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_COURSES_H_

#include <list>
#include <memory>
#include <vector>

#include "engine/protocol/paths.h"
#include "engine/protocol/receive/fair_queue.h"
#include "engine/protocol/receive/remote_pool.h"
#include "engine/route/backlog.h"
#include "engine/route/frontier.h"

namespace kvhaul::engine {

// The pieces of a leg that travel the same way.
struct Course {
  bool reads_source() const { return choice.path == Path::kMapped || choice.path == Path::kDirect; }
  int64_t ChunkBytes() const;

  Choice choice;
  Memory from;
  Memory to;
  std::shared_ptr<const RouteEnd> source_end;  // If it reads the source's pool by itself.
  Backlog backlog;
  Ticket ticket;  // With the fetcher.
  int64_t bytes = 0;
  int64_t shortest_run = INT64_MAX;  // On the direct path.
  // What a course that reads the source has landed goes on to this one, if checksums are wanted.
  Course* audit = nullptr;
  bool is_audit = false;
  bool goes_alone = false;  // A chunk that it shared has come empty.
};

// Turns what a source publishes into work. A piece gets its course when its first rows come, since
// the choice depends on how their pages lie.
class Courses {
 public:
  // `given` has all but the kinds of memory. The references outlive every call.
  Courses(const Circumstances& given, bool audited, const LocalPool& pool, const RouteEnd& end,
          std::shared_ptr<const PlannedRoute> route, RemotePool& remote_pool);

  std::list<Course>& all() { return courses_; }

  // The source's pages, which reach further each time.
  absl::Status SetSourcePlacement(const std::shared_ptr<const Placement>& placement);
  // Adds what is new to the backlogs, lower layers first.
  absl::Status Advance(Step step);

 private:
  absl::Status Add(const Frontier::Gain& gain);

  absl::Status Assign(const Span& first);
  absl::StatusOr<std::shared_ptr<const RouteEnd>> SourceEnd(Path path) const;

  Circumstances given_;
  bool audited_;
  const LocalPool& pool_;
  const RouteEnd& end_;
  std::shared_ptr<const PlannedRoute> route_;
  RemotePool& remote_pool_;
  std::shared_ptr<const Placement> source_placement_;
  Frontier frontier_;
  std::list<Course> courses_;
  std::list<Course> audits_;
  std::vector<Course*> course_of_piece_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_COURSES_H_
