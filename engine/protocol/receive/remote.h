#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_REMOTE_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_REMOTE_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/protocol/receive/calls.h"
#include "engine/protocol/receive/roster.h"
#include "engine/protocol/receive/source.h"
#include "kvhaul/agent.h"

namespace kvhaul::engine {

// A remote instance, which the SDK calls a peer. Whatever is asked of it waits until its roster is
// whole; then a receive is split into a leg for each source rank that it needs.
class Remote final : private Source::Follower {
 public:
  using Described = absl::AnyInvocable<void(absl::StatusOr<PeerInfo>)>;

  Remote(Context& context, std::string address, Duration patience);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote();

  void Describe(Described done);
  // The timeout runs once the store has been reached.
  void Call(wire::Call call, Duration timeout, Answered done);
  void Start(const std::shared_ptr<Receive>& receive);
  // Tells the sources that this rank takes nothing: it releases the key if `error` is OK.
  void Decline(const Key& key, const absl::Status& error);
  // Sees to it that the sources that the receive has not reached hear of its failure.
  void OnFailed(const Receive& receive, const absl::Status& error);
  void DropPool(uint64_t pool);
  void OnGpuAdded();

  bool idle() const { return errands_.empty() && calls_.empty(); }

 private:
  // Runs with OK once `Missing(cache)` is empty, or with the error once patience has run out.
  struct Errand {
    explicit Errand(Timers& timers) : patience(timers) {}

    std::optional<std::string> cache;
    Done run;
    Timer patience;
  };

  void OnLeaderUp(Link& link) override;
  absl::Status OnMember(const wire::Member& member) override;
  void OnAnswer(wire::Answer& answer) override { calls_.OnAnswer(answer); }
  void OnLeaderDown() override;
  void OnLeaderGivenUp(const absl::Status& cause) override;

  std::string Missing(const std::optional<std::string>& cache) const;
  uint64_t Await(std::optional<std::string> cache, Done run);
  void RunErrand(uint64_t id, const absl::Status& status);
  void Split(const std::shared_ptr<Receive>& receive);
  // A source that the receive does not need has no other way to know that it still waits.
  void Remind(const Key& key);
  wire::Claim& PostClaim(const Key& key);
  Source& SourceOf(int rank);

  Context& context_;
  std::string address_;
  Duration patience_;
  std::optional<Roster> roster_;  // While the leader is up.
  uint64_t next_errand_ = 0;
  std::map<uint64_t, Errand> errands_;
  std::map<uint64_t, uint64_t> errand_of_receive_;
  Calls calls_{context_.timers};
  std::map<int, std::unique_ptr<Source>> sources_;  // Always has the leader.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_REMOTE_H_
