#include "cli/bench/link.h"

#include <utility>

#include "base/status_macros.h"
#include "cli/bench/block.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr std::string_view kLifeline = "lifeline";
constexpr std::string_view kRefusal = "refusal";
constexpr auto kFarewellLimit = std::chrono::seconds(3);

// An error as an attachment: a byte for the code, then the message.
std::string Encode(const Status& error) {
  return static_cast<char>(error.code()) + error.message();
}

Status Decode(std::string_view attachment) {
  if (attachment.empty()) return {Code::kUnavailable, "no reason given"};
  return {static_cast<Code>(attachment.front()), std::string(attachment.substr(1))};
}

}  // namespace

Link::Link(Agent agent, Pool pool) : agent_(std::move(agent)), pool_(std::move(pool)) {}

Result<Link> Link::Open(const Job& job) {
  KVHAUL_ASSIGN_OR_RETURN(
      Agent agent,
      Agent::Create({.listen = job.listen.ToString(), .token = job.token, .threads = 1}));
  KVHAUL_ASSIGN_OR_RETURN(Pool pool, agent.Allocate(BlockLayout(64), Memory::kHost));
  return Link(std::move(agent), std::move(pool));
}

Result<Link> Link::Listen(const Job& job) {
  KVHAUL_ASSIGN_OR_RETURN(Link link, Open(job));
  KVHAUL_ASSIGN_OR_RETURN(link.lifeline_,
                          link.agent_.Send(kLifeline, link.pool_, WholeBlock(),
                                           {.late_attachment = true, .timeout = kForever}));
  KVHAUL_ASSIGN_OR_RETURN(link.refusal_, link.Begin(kRefusal));
  return link;
}

Result<Link> Link::Connect(const Job& job, const Address& peer) {
  KVHAUL_ASSIGN_OR_RETURN(Link link, Open(job));
  KVHAUL_ASSIGN_OR_RETURN(link.peer_,
                          link.agent_.Connect(peer.ToString(), {.timeout = job.greeting_limit()}));
  KVHAUL_RETURN_IF_ERROR(Within(link.peer_->Wait(), "cannot reach the prefill side"));
  KVHAUL_ASSIGN_OR_RETURN(link.lifeline_, link.Begin(kLifeline));
  return link;
}

Result<Transfer> Link::Begin(std::string_view step, const std::string& message,
                             std::chrono::milliseconds timeout) {
  if (peer_) return agent_.Receive(*peer_, step, pool_, WholeBlock(), {.timeout = timeout});
  return agent_.Send(step, pool_, WholeBlock(), {.attachment = message, .timeout = timeout});
}

Status Link::Poll() {
  agent_.Drain();
  const std::optional<Status> end = lifeline_->Poll();
  if (!end) return {};
  if (peer_ && end->ok()) {
    return Within(Decode(lifeline_->attachment()), "the prefill side stopped");
  }
  if (const auto refused = refusal_ ? refusal_->Poll() : std::nullopt; refused && refused->ok()) {
    return {Code::kFailedPrecondition, "the decode side refused the run; its output says why"};
  }
  return Error(Code::kUnavailable, "lost the ", peer_ ? "prefill" : "decode",
               " side: ", end->message());
}

Status Link::Explain(const Status& error) {
  if (error.code() == Code::kDeadlineExceeded) return error;
  lifeline_->WaitFor(kFarewellLimit);
  const Status cause = Poll();
  return cause.ok() ? error : cause;
}

void Link::Leave(const Status& why) {
  if (lifeline_->Poll()) return;
  if (peer_) {
    if (IsBadInput(why)) {
      const Result<Transfer> refusal = Begin(kRefusal);
      if (refusal.ok()) refusal->WaitFor(kFarewellLimit);
    }
    lifeline_->Cancel();
  } else if (!lifeline_->receiver_prefix() || !lifeline_->SetAttachment(Encode(why)).ok()) {
    return;
  }
  lifeline_->WaitFor(kFarewellLimit);
}

bool IsBadInput(const Status& status) {
  return status.remedy() == Remedy::kReconfigure || status.code() == Code::kResourceExhausted;
}

}  // namespace kvhaul::cli
