#include "tests/conformance/prefill_child.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <optional>

#include "tests/conformance/commands.h"
#include "tests/support/held_stream.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {
namespace {

class Rank {
 public:
  std::string address() const { return agent_ ? agent_->address() : ""; }

  Status operator()(const StartAgent& command) {
    Result<Agent> agent = command.Run();
    if (agent.ok()) agent_ = std::move(*agent);
    return agent.status();
  }

  Status operator()(StopAgent) {
    stream_.reset();
    sends_.clear();
    cache_.reset();
    agent_.reset();
    return {};
  }

  Status operator()(const Register& command) {
    cache_.emplace(*agent_, command.shape.OfRank(command.rank), command.backing);
    return {};
  }

  Status operator()(Unregister) {
    cache_.reset();
    return {};
  }

  Status operator()(const Compute& command) {
    cache_->Expect(command.request);
    return {};
  }

  Status operator()(Store) {
    cache_->Store();
    return {};
  }

  Status operator()(StoreOnHeldStream) {
    stream_.emplace(*cache_);
    return {};
  }

  Status operator()(ReleaseStream) {
    stream_.reset();
    return {};
  }

  Status operator()(const Offer& command) {
    const Request& request = command.request;
    SendOptions options{.late_attachment = command.late_attachment};
    if (!command.late_attachment) options.attachment = request.attachment();
    if (command.after_held_stream) options.after = stream_->get();
    const Result<Transfer> send =
        agent_->Send(request.key(), cache_->pool(), cache_->Select(request), options);
    if (send.ok()) sends_.insert_or_assign(request.id, *send);
    return send.status();
  }

  Status operator()(const Attach& command) {
    return sends_.at(command.request.id).SetAttachment(command.request.attachment());
  }

  Status operator()(const AwaitEnd& command) { return End(sends_.at(command.request.id)); }

  Status operator()(const CancelAndOverwrite& command) {
    const Transfer& send = sends_.at(command.request.id);
    send.Cancel();
    Status result = End(send);
    cache_->Fill(0x77);
    return result;
  }

 private:
  std::optional<Agent> agent_;
  std::optional<Cache> cache_;
  std::optional<HeldStream> stream_;
  std::map<int, Transfer> sends_;
};

}  // namespace

void ServeAsPrefill() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A frozen process would not see its socket close.
  Rank rank;
  for (Command command; ReadMessage(STDIN_FILENO, command);) {
    const Status status = std::visit(rank, command);
    WriteMessage(STDIN_FILENO, Answer{status.code(), Text(status.message()), Text(rank.address())});
  }
}

}  // namespace kvhaul::test
