#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_

#include <memory>
#include <vector>

#include "engine/protocol/link.h"
#include "engine/protocol/receive/leg.h"

namespace kvhaul::engine {

// Moves the bytes of one link's legs, a chunk at a time, with a window on what is under way.
class Fetcher : public std::enable_shared_from_this<Fetcher> {
 public:
  Fetcher(Context& context, Link& link)
      : context_(context),
        link_(link),
        pump_(context.timers),
        stall_(context.timers),
        chunk_watch_(context.timers) {}

  // The course may have gained a backlog.
  void Add(std::shared_ptr<Leg> leg, Course& course);
  // Some leg has closed. Reads that it waits for now have only so long.
  void OnLegClosed();

 private:
  // Spans of one leg, and all that their boxes borrow from.
  struct Job {
    std::shared_ptr<Leg> leg;
    const Course* course;
    std::shared_ptr<const RouteEnd> source_end;
    std::vector<Span> spans;
    int64_t bytes = 0;
  };

  class Queue {
   public:
    void Add(std::shared_ptr<Leg> leg, Course& course);
    // The next course of an open leg, if any.
    const Course* Front();
    Job Take(int64_t max_bytes);

    int under_way = 0;

   private:
    FairQueue<std::pair<std::shared_ptr<Leg>, Course*>> courses_;
  };

  void Pump();
  Job Take(Queue& queue) const;
  static void AddBoxes(const Job& job, std::vector<kernels::Box>& boxes);

  void StartCopy();
  void StartRead();
  void OnRead(const Job& job, const absl::Status& status);
  void OnCopied(const Job& job);
  void Pull(const Slots::Lease& lease);
  void WatchChunks();
  void Land(Job job, std::vector<kernels::Box> boxes, const Chunk& chunk, Slots::Lease lease);

  Context& context_;
  Link& link_;
  Queue mapped_;
  Queue direct_;
  Queue staged_;  // Its window is the staging slots.
  bool awaiting_slot_ = false;
  uint64_t next_chunk_ = 0;
  std::vector<std::shared_ptr<Leg>> readers_;  // Of the direct reads under way.
  Timer pump_;
  Timer stall_;
  Timer chunk_watch_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_
