#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_FAIR_QUEUE_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_FAIR_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace kvhaul::engine {

// An item's place in a FairQueue. It stays with the item, also while that has nothing waiting.
struct Ticket {
  using Place = std::pair<double, uint64_t>;  // Its end in the model, and a tie-break.

  Place place;
  int64_t bytes = 0;  // Still waiting.
};

// Items go whole, in the order in which they would end in a model where all share the link evenly.
// So equals go one after another, a small one overtakes large ones, and none starves.
template <typename Item>
class FairQueue {
 public:
  // The item now has this many bytes waiting, if that is more than before. It keeps `ticket` alive.
  void Raise(Item item, Ticket& ticket, int64_t bytes) {
    if (bytes <= ticket.bytes) return;
    waiting_.erase(ticket.place);
    sharing_.erase(ticket.place);
    const double end = std::max(ticket.place.first, even_share_) + (bytes - ticket.bytes);
    ticket = {{end, ++raised_}, bytes};
    sharing_.insert(ticket.place);
    waiting_.emplace(ticket.place, std::pair(std::move(item), &ticket));
  }

  const Item* front() const { return waiting_.empty() ? nullptr : &waiting_.begin()->second.first; }

  // That many of the first item's bytes have gone. It leaves with its last.
  void Serve(int64_t bytes) {
    Ticket& ticket = *waiting_.begin()->second.second;
    bytes = std::min(bytes, ticket.bytes);
    ticket.bytes -= bytes;
    if (ticket.bytes == 0) waiting_.erase(waiting_.begin());
    Share(bytes);
  }

 private:
  void Share(double bytes) {
    for (; !sharing_.empty(); sharing_.erase(sharing_.begin())) {
      const double end = sharing_.begin()->first;
      const double until_end = (end - even_share_) * sharing_.size();
      if (bytes < until_end && !waiting_.empty()) {
        even_share_ += bytes / sharing_.size();
        return;
      }
      bytes -= until_end;
      even_share_ = end;
    }
  }

  std::map<Ticket::Place, std::pair<Item, Ticket*>> waiting_;
  // Those that have not ended in the model. An item that was served early still counts there.
  std::set<Ticket::Place> sharing_;
  double even_share_ = 0;  // The bytes that each has had there.
  uint64_t raised_ = 0;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_FAIR_QUEUE_H_
