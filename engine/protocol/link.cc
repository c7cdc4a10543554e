#include "engine/protocol/link.h"

#include <algorithm>

#include "engine/limits.h"
#include "engine/protocol/codec.h"
#include "engine/protocol/requests.h"

namespace kvhaul::engine {
namespace {

// Silence is counted in our own beats, not on the clock, so a pause of this process is not blamed
// on the peer.
constexpr int kBeatsOfSilence = 8;
constexpr int kMessagesInEnvelope = 64;
constexpr size_t kMaxUnansweredPings = 4 * kMaxPools;
constexpr Duration kDataPatience = std::chrono::seconds(30);

}  // namespace

Link::Link(Context& context, std::unique_ptr<Channel> channel, LinkEnd end, Owner& owner)
    : context_(context),
      channel_(std::move(channel)),
      end_(end),
      owner_(owner),
      challenge_(context.io.RandomBytes(kChallengeBytes)),
      flush_(context.timers),
      heartbeat_(context.timers),
      down_(context.timers) {
  channel_->SetListener(*this);
  const NodeConfig& config = context.config;
  wire::Hello& hello = *Post().mutable_hello();
  hello.set_version(kProtocolVersion);
  hello.set_incarnation(config.incarnation);
  hello.set_instance(config.instance);
  hello.set_rank(config.rank);
  hello.set_ranks(config.ranks);
  hello.set_machine(config.machine);
  hello.set_path(static_cast<uint32_t>(config.path));
  hello.set_challenge(challenge_);
  heartbeat_.Start(config.silence_limit / kBeatsOfSilence, [this] { Beat(); });
}

Link::~Link() {
  if (failure_.ok()) Fail(absl::UnavailableError("it closed the connection"));
}

std::string Link::peer_name() const {
  return absl::StrCat("rank ", peer_.rank(), " of ", Quoted(peer_.instance()));
}

wire::Message& Link::Post() {
  if (outbox_.messages_size() == kMessagesInEnvelope) Flush();
  flush_.Soon([this] { Flush(); });
  return *outbox_.add_messages();
}

void Link::Flush() {
  if (failure_.ok() && outbox_.messages_size() != 0) channel_->Post(outbox_.SerializeAsString());
  outbox_.Clear();
}

void Link::Fail(absl::Status cause) {
  if (!failure_.ok()) return;
  Encode(cause, *Post().mutable_goodbye());
  Flush();
  failure_ = std::move(cause);
  heartbeat_.Stop();
  down_.Soon([this, cause = failure_] { owner_.OnDown(*this, cause); });
}

void Link::Beat() {
  const Duration limit = context_.config.silence_limit;
  if (++silent_beats_ > kBeatsOfSilence) {
    Fail(absl::UnavailableError(absl::StrCat("no sign of life for ", ToString(limit))));
    return;
  }
  heartbeat_.Start(limit / kBeatsOfSilence, [this] { Beat(); });
  if (admitted_) Ping([] {});
}

void Link::Ping(absl::AnyInvocable<void()> alive) {
  if (pings_.size() == kMaxUnansweredPings) return Fail(Violation("it talks, but never answers"));
  Post().mutable_ping();
  pings_.push_back(std::move(alive));
}

void Link::AwaitData(Timer& watch) {
  const Duration patience = std::max(kDataPatience, 2 * context_.config.silence_limit);
  watch.Start(patience, [this, patience] {
    Fail(absl::UnavailableError(
        absl::StrCat("it answers, but no data has come for ", ToString(patience))));
  });
}

absl::Status Link::OnPong() {
  if (pings_.empty()) return Violation("an answer to no call");
  absl::AnyInvocable<void()> alive = std::move(pings_.front());
  pings_.pop_front();
  alive();
  return absl::OkStatus();
}

void Link::OnEnvelope(std::string_view bytes) {
  if (admitted_) silent_beats_ = 0;  // A stranger cannot keep a link by talking.
  wire::Envelope envelope;
  if (!envelope.ParseFromString(bytes)) Fail(Violation("a malformed message"));
  for (wire::Message& message : *envelope.mutable_messages()) {
    if (!failure_.ok()) return;
    if (absl::Status status = Dispatch(message); !status.ok()) Fail(std::move(status));
  }
}

absl::Status Link::Dispatch(wire::Message& message) {
  if (message.has_goodbye()) return Decode(message.goodbye());
  if (!greeted_) return Greet(message);
  if (!admitted_) return Verify(message);
  if (message.has_pong()) return OnPong();
  if (!message.has_ping()) return owner_.OnMessage(*this, message);
  // Answering keeps a peer with a shorter limit than ours from giving up on us.
  Post().mutable_pong();
  return absl::OkStatus();
}

absl::Status Link::Greet(const wire::Message& message) {
  if (!message.has_hello()) return Violation("a message before the greeting");
  peer_ = message.hello();
  if (peer_.version() != kProtocolVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "one side speaks protocol version ", kProtocolVersion, " and the other ", peer_.version()));
  }
  if (peer_.rank() < 0 || peer_.rank() >= peer_.ranks() || peer_.ranks() > kMaxRanks ||
      peer_.instance().empty() || peer_.instance().size() > kMaxNameBytes ||
      peer_.challenge().size() != kChallengeBytes) {
    return Violation("a greeting from rank ", peer_.rank(), " of ", peer_.ranks());
  }
  greeted_ = true;
  if (end_ == LinkEnd::kCaller) PostProof();
  return absl::OkStatus();
}

// The called end proves second, so a stranger who calls gets nothing to try guesses against.
absl::Status Link::Verify(const wire::Message& message) {
  if (!message.has_proof()) return Violation("a message before the proof");
  const LinkEnd other = end_ == LinkEnd::kCaller ? LinkEnd::kCalled : LinkEnd::kCaller;
  if (!SameProof(message.proof(),
                 Prove(context_.config.token, other, peer_.challenge(), challenge_))) {
    return absl::UnauthenticatedError("the two sides have different tokens, or only one has any");
  }
  admitted_ = true;
  silent_beats_ = 0;
  channel_->Admit();
  if (end_ == LinkEnd::kCalled) PostProof();
  return failure_.ok() ? owner_.OnUp(*this) : failure_;
}

void Link::PostProof() {
  Post().set_proof(Prove(context_.config.token, end_, challenge_, peer_.challenge()));
}

}  // namespace kvhaul::engine
