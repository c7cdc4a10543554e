#ifndef KVHAUL_CLI_BENCH_LINK_H_
#define KVHAUL_CLI_BENCH_LINK_H_

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "cli/bench/job.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {

// How the two coordinators talk: through kvhaul, with agents of their own. A step is a transfer
// that prefill sends and decode receives, so it ends when both have come to it, and its attachment
// carries prefill's message. Decode speaks by which of several steps it takes.
class Link {
 public:
  static constexpr std::chrono::milliseconds kForever = std::chrono::years(1);

  static Result<Link> Listen(const Job& job);
  static Result<Link> Connect(const Job& job, const Address& peer);

  const std::string& address() const { return agent_.address(); }

  Result<Transfer> Begin(std::string_view step, const std::string& message = "",
                         std::chrono::milliseconds timeout = kForever);

  // Fails once the other side has left or is lost. Call it when `fd` is readable.
  Status Poll();
  int fd() const { return agent_.completion_fd(); }

  // The cause of a step's error, which is mostly that the other side has left.
  Status Explain(const Status& error);

  // Tells the other side that we leave, and if it is for an error, of that.
  void Leave(const Status& why);

 private:
  Link(Agent agent, Pool pool);
  static Result<Link> Open(const Job& job);

  Agent agent_;
  Pool pool_;
  std::optional<Peer> peer_;  // On the decode side.
  // Open for the whole run, so that a loss shows at once. Its late attachment is prefill's error.
  std::optional<Transfer> lifeline_;
  std::optional<Transfer> refusal_;  // On the prefill side: a step that decode takes on bad input.
};

// Whether an error is the fault of the flags, if it comes before the first round.
bool IsBadInput(const Status& status);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_LINK_H_
