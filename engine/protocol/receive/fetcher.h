#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "engine/protocol/link.h"
#include "engine/protocol/receive/leg.h"

namespace kvhaul::engine {

// Moves the bytes of one link's legs. On each path they take turns, a chunk at a time, so a small
// request does not wait for a large one, and a window bounds what is under way.
class Fetcher : public std::enable_shared_from_this<Fetcher> {
 public:
  Fetcher(Context& context, Link& link) : context_(context), link_(link), stall_(context.timers) {}

  void Add(std::shared_ptr<Leg> leg, Course& course);
  // Some leg has closed. Reads that it waits for now have only so long.
  void OnLegClosed();

 private:
  struct Turn {
    std::shared_ptr<Leg> leg;
    Course* course;
  };
  struct Queue {
    // The next turn of an open leg, if any.
    const Turn* Front();

    std::deque<Turn> turns;
    int under_way = 0;
  };
  struct Job {
    Turn turn;
    std::vector<Span> spans;
    int64_t bytes = 0;
  };

  void Pump();
  Job Take(Queue& queue);
  int64_t ChunkBytes(const Course& course) const;

  void StartOwnRead(Queue& queue);
  void OnOwnRead(const Job& job, const absl::Status& status);
  void Pull(const Slots::Lease& lease);
  void Scatter(Job job, std::vector<kernels::Box> boxes, const Chunk& chunk, Slots::Lease lease);

  Context& context_;
  Link& link_;
  Queue mapped_;
  Queue direct_;
  Queue staged_;  // Its window is the staging slots.
  bool awaiting_slot_ = false;
  uint64_t next_chunk_ = 0;
  std::deque<std::weak_ptr<Leg>> readers_;  // Of the direct reads under way.
  Timer stall_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_
