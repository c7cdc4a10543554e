#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_PULLER_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_PULLER_H_

#include <memory>
#include <vector>

#include "engine/protocol/link.h"
#include "engine/protocol/receive/jobs.h"

namespace kvhaul::engine {

// The receiving end of one link's staged path. It spends each staging slot that it can get on a
// chunk: a part of a large request, or several small ones.
class Puller : public std::enable_shared_from_this<Puller> {
 public:
  Puller(Context& context, Link& link)
      : context_(context), link_(link), queue_(context.config), watch_(context.timers) {}

  // The course may have gained a backlog.
  void Add(std::shared_ptr<Leg> leg, Course& course);

 private:
  // A chunk that has been asked for, with a job for each of its shares.
  struct Credit {
    Chunk chunk;
    Slots::Lease lease;
    std::vector<LegJob> jobs;
    std::vector<Share> shares;
  };

  void RequestSlot();
  Credit Fill(Slots::Lease lease);
  void Pull(Credit credit);
  void OnChunk(Credit credit, const Chunk& came);
  void Land(Credit credit);
  void Watch();

  Context& context_;
  Link& link_;
  JobQueue queue_;
  bool awaiting_slot_ = false;
  int awaited_chunks_ = 0;
  uint64_t next_chunk_ = 0;
  Timer watch_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_PULLER_H_
