#ifndef KVHAUL_TESTS_SIMULATION_TRANSFER_H_
#define KVHAUL_TESTS_SIMULATION_TRANSFER_H_

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/protocol/requests.h"
#include "tests/simulation/cache.h"
#include "tests/simulation/process.h"

namespace kvhaul::simulation {

// The worst that may become of a job's transfers, given the faults that have come near it.
enum class Fate : uint8_t {
  kSuccess,
  kPromptFailure,  // All ranks and links are well, so none may be left to time out.
  kAny,
};

// One attempt at moving a request from one instance to another.
struct Job {
  // The clerk hears nothing from a rank whose send has failed at once, so the others time out.
  void Allow(Fate worse) { fate = parked ? Fate::kAny : std::max(fate, worse); }

  engine::Key key;
  int from = 0;
  int to = 1;
  int64_t tokens = 0;
  int64_t prefix = 0;
  int64_t senders_prefix = 0;
  std::string attachment;
  bool plain = false;   // No rank streams it or releases it.
  bool parked = false;  // Its sends also wait for the clerk.
  Fate fate = Fate::kSuccess;
  bool forged = false;  // One side lies, so the bytes may be any.
};

class Transfer;
using Transfers = std::vector<std::shared_ptr<Transfer>>;

// One rank's send or receive. It keeps the shadow of its pages, judges the outcome by rule 4, and
// reuses the pages the moment that it ends.
class Transfer final : public engine::Observer {
 public:
  // `all` is every transfer of the schedule, of which this must become the next.
  Transfer(World& world, const Transfers& all, Job& job, engine::Role role, Process& process,
           uint64_t id, Cache& cache, Selection selection);

  Job& job() const { return job_; }
  Process& process() const { return process_; }
  uint64_t id() const { return id_; }
  const Selection& selection() const { return selection_; }
  bool is_send() const { return role_ == engine::Role::kSource; }
  bool live() const { return !ended_ && !process_.dead(); }
  std::string name() const;

  // The work on its stream is done. A send's bytes appear once they are also published.
  void Unfence();
  void Publish(engine::Step step);
  // Now, or after a freeze. `then` runs right behind it.
  void Cancel(Task then = [] {});
  // Its process has named the key to a source.
  void OnClaim();

  void OnReceiver(int64_t prefix) override;
  void OnLayers(int layers) override;
  void OnEnd(engine::Outcome outcome) override;

  // Runs if it ends with the advice to try the same again.
  Task retry;

 private:
  void RevealPublished();
  void JudgeFailure(const absl::Status& error);
  void JudgeReceived(const engine::Outcome& outcome);
  // Why a receive should not have this cell there, or nothing.
  std::string_view Flaw(const Byte& byte) const;

  World& world_;
  const Transfers& all_;
  uint16_t number_;  // From 1.
  Job& job_;
  engine::Role role_;
  Process& process_;
  uint64_t id_;
  Cache& cache_;
  Arena& arena_;
  Selection selection_;
  std::vector<Byte> bytes_;
  std::vector<int64_t> published_;  // Tokens, by layer.
  bool fenced_ = true;
  bool ended_ = false;
  bool invited_retry_ = false;
  std::optional<Time> claimed_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_TRANSFER_H_
