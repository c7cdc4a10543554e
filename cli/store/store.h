#ifndef KVHAUL_CLI_STORE_STORE_H_
#define KVHAUL_CLI_STORE_STORE_H_

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "cli/store/census.h"
#include "cli/store/questions.pb.h"
#include "cli/store/room.h"
#include "kvhaul/agent.h"

namespace kvhaul::cli {

// The node agent's logic: it receives what is parked, keeps it for a time, and sends it to whoever
// wants it. Thread-safe.
class Store {
 public:
  using Clock = std::chrono::steady_clock;

  // Both must outlive it.
  Store(Agent& agent, const Pool& pool, std::chrono::milliseconds time_to_live);
  Store(const Store&) = delete;
  ~Store();  // Cancels its transfers.

  // Call it whenever the agent's completion_fd is readable, and by the time that it returns.
  Clock::time_point Turn();
  // From now on it takes nothing new.
  void Drain();
  bool busy() const;
  Census Count() const;

 private:
  // Its pages stay taken while a transfer holds it, even if its key has been removed.
  struct Entry {
    std::shared_ptr<const Selection> pages;
    std::string attachment;
    int64_t bytes = 0;
    std::optional<Clock::time_point> expiry;  // Once all of it has arrived.
    bool released = false;                    // Before then.
  };
  using Entries = std::map<std::string, std::shared_ptr<Entry>>;

  struct Job {
    Transfer transfer;
    std::shared_ptr<Entry> entry;
    Event cause;
  };

  struct Source {
    Peer peer;
    Clock::time_point used;
  };

  void OnEvent(const Event& event);
  void OnEnd(const Transfer& transfer);
  void OnQuestion(const Event& event);
  Status Take(const Event& offer);
  Status Refuse(const std::string& cause, Status status);
  Result<Peer> PeerAt(const std::string& address);
  void Keep(const std::string& key, Entry& entry);
  void Serve(const Event& want, const std::shared_ptr<Entry>& entry);
  void Remove(Entries::iterator entry, const std::string& cause);
  void Answer(const Event& event, const Status& status, const store::Listing& listing = {});
  Entries::iterator FindStored(const std::string& key);
  static void List(Entries::const_iterator entry, store::Listing& listing);

  Agent& agent_;
  const Pool& pool_;
  const std::chrono::milliseconds time_to_live_;
  mutable std::mutex mutex_;
  Room room_;
  Entries entries_;
  std::set<std::pair<Clock::time_point, std::string>> expiries_;
  std::multimap<std::string, Job> jobs_;                            // By key.
  std::set<std::tuple<std::string, std::string, uint64_t>> wants_;  // Key, instance and attempt.
  std::map<std::string, Source> sources_;                           // By address.
  int64_t attachment_bytes_ = 0;
  uint64_t fetches_ = 0;
  Census census_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_STORE_H_
