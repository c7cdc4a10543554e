// Where the loop leaves the results of transfers for the user's threads.

#ifndef KVHAUL_ENGINE_AGENT_LEDGER_H_
#define KVHAUL_ENGINE_AGENT_LEDGER_H_

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/descriptor.h"
#include "base/trace.h"
#include "engine/agent/meters.h"
#include "engine/agent/registered_pool.h"
#include "engine/protocol/requests.h"
#include "kvhaul/event.h"

namespace kvhaul::engine {

class Ledger;

// One transfer. Thread-safe.
class Record final : public Observer, public std::enable_shared_from_this<Record> {
 public:
  static constexpr uint64_t kNoPeer = 0;  // That of a send.

  Record(std::shared_ptr<Ledger> ledger, uint64_t peer, const Request& request,
         const RegisteredPool& pool);

  uint64_t id() const { return id_; }
  uint64_t peer() const { return peer_; }
  const Key& key() const { return key_; }
  std::optional<int64_t> receiver_prefix() const;
  // True only once, and only if the attachment was to come late.
  bool ClaimAttachment() { return awaits_attachment_.exchange(false); }

  // Null until the end.
  const Outcome* outcome() const {
    return ended_.load(std::memory_order_acquire) ? &outcome_ : nullptr;
  }
  Duration elapsed() const { return elapsed_; }
  // The same after waiting. Getting one counts as having read the result.
  const Outcome* Await(Duration patience);
  int landed_layers() const { return landed_layers_; }
  // Returns when the layer has landed or the transfer has ended.
  void AwaitLayer(int layer);
  // The user has no handle left.
  void Drop();

  void OnReceiver(int64_t prefix) override;
  void OnLayers(int layers) override;
  void OnEnd(Outcome outcome) override;

  const std::shared_ptr<const Layout> layout;
  const std::shared_ptr<const PoolKind> pool_kind;
  // Of a streamed send: the pages given so far.
  std::atomic<std::shared_ptr<const Placement>> streamed_pages;

 private:
  void WaitUntil(absl::FunctionRef<bool()> done, Duration patience);

  const std::shared_ptr<Ledger> ledger_;
  const uint64_t id_;
  const uint64_t peer_;
  const Key key_;
  const Time start_ = std::chrono::steady_clock::now();
  std::atomic<bool> awaits_attachment_;
  std::atomic<int64_t> receiver_prefix_ = INT64_MAX;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> read_ = false;
  std::atomic<int> landed_layers_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::condition_variable progress_;
  TraceRange trace_;
  Outcome outcome_;
  Duration elapsed_{};
};

// An agent's live keys, its totals, and its ended transfers and events until they are drained.
// Thread-safe.
class Ledger {
 public:
  Ledger();

  // Refuses a key that is live.
  absl::Status Admit(const Record& record);
  // From now on, every ended transfer waits for Drain, even if its result has been read.
  void Watch() { watched_ = true; }
  std::vector<std::shared_ptr<Record>> Drain();
  void Raise(Event event);
  std::vector<Event> DrainEvents();
  Meters meters();
  bool any_live() const { return any_live_; }
  int fd() const { return signal_.get(); }

 private:
  friend class Record;

  void Signal();

  std::mutex mutex_;
  std::set<std::pair<uint64_t, Key>> live_;
  std::map<uint64_t, std::shared_ptr<Record>> ended_;
  std::vector<Event> events_;
  Meters meters_;
  std::atomic<bool> any_live_ = false;
  std::atomic<bool> watched_ = false;
  Descriptor signal_;
  bool signalled_ = false;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_LEDGER_H_
