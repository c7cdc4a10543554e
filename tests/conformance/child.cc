#include "tests/conformance/child.h"

#include <unistd.h>

#include <array>
#include <map>
#include <optional>

#include "tests/conformance/damage.h"
#include "tests/conformance/huge_pool.h"
#include "tests/support/held_stream.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {
namespace {

class Rank {
 public:
  Answer Obey(const Command& command) {
    const Status status = std::visit(*this, command);
    return {status.code(), Text(status.message()), Text(agent_ ? agent_->address() : ""), usage_};
  }

  Status operator()(const StartAgent& command) {
    Result<Agent> agent = command.Run();
    if (agent.ok()) agent_ = std::move(*agent);
    return agent.status();
  }

  Status operator()(StopAgent) {
    stream_.reset();
    publisher_.reset();
    agent_.reset();
    transfers_.clear();
    peer_.reset();
    cache_.reset();
    huge_.reset();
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

  Status operator()(const Fill& command) {
    cache_->Fill(command.byte);
    return {};
  }

  Status operator()(Check) {
    const testing::AssertionResult result = cache_->IsAsExpected();
    if (peer_) ShowOrderToSanitizer(*peer_);
    return result ? Status() : Status(Code::kDataLoss, result.message());
  }

  Status operator()(const Offer& command) {
    const Request& request = command.request;
    SendOptions options{.attempt = request.attempt,
                        .late_attachment = command.late_attachment,
                        .timeout = command.timeout};
    if (!command.late_attachment) options.attachment = request.attachment();
    if (command.after_held_stream) options.after = stream_->get();
    return Keep(request,
                agent_->Send(request.key(), cache_->pool(), cache_->Select(request), options));
  }

  Status operator()(const OfferFromHugePool& command) {
    huge_ = HugePool::WithRequest(*agent_, command.backing);
    return Keep(command.request,
                agent_->Send(command.request.key(), huge_->pool(), huge_->selection()));
  }

  Status operator()(const OfferByLayer& command) {
    const Request& request = command.request;
    const Result<Transfer> send =
        agent_->Send(request.key(), cache_->pool(), {.tokens = request.tokens},
                     {.streamed = true, .attachment = request.attachment()});
    if (!Keep(request, send).ok()) return send.status();
    if (!publisher_) publisher_ = *agent_->NewPublisher(cache_->pool());
    return publisher_->Begin(std::array{Publisher::Entry{*send, cache_->Select(request)}});
  }

  Status operator()(const Publish& command) { return publisher_->Publish(command.layer); }

  Status operator()(const Attach& command) {
    return TransferOf(command.request).SetAttachment(command.request.attachment());
  }

  Status operator()(const Reject& command) {
    return agent_->Reject(command.request.key(), command.reason.str(), command.request.attempt);
  }

  Status operator()(const Connect& command) {
    peer_ = *agent_->Connect(command.address.str());
    return peer_->Wait();
  }

  Status operator()(const Take& command) {
    const Request& request = command.request;
    return Keep(request, agent_->Receive(*peer_, request.key(), cache_->pool(),
                                         cache_->Select(request), {.attempt = request.attempt}));
  }

  Status operator()(const AwaitFirstRow& command) {
    if (Eventually([&] { return cache_->HasBegunToArrive(command.request); })) return {};
    return {Code::kInternal, "nothing arrives"};
  }

  Status operator()(AwaitContents) {
    if (Eventually([&] { return cache_->HasAllArrived(); })) return {};
    return {Code::kInternal, "something does not arrive"};
  }

  Status operator()(const AwaitEnd& command) { return End(TransferOf(command.request)); }

  Status operator()(const Cancel& command) {
    const Transfer& transfer = TransferOf(command.request);
    transfer.Cancel();
    return End(transfer);
  }

  Status operator()(const CancelAndOverwrite& command) {
    Status result = (*this)(Cancel{command.request});
    cache_->Fill(0x77);
    return result;
  }

  Status operator()(const DamageFirstRow& command) {
    FlipBit(cache_->FirstRow(command.request), cache_->on_device());
    return {};
  }

  Status operator()(DamageNextChunk) {
    DamageNextChunkSent();
    return {};
  }

  Status operator()(MeasureUsage) {
    usage_ = Usage::OfThisProcess();
    return {};
  }

 private:
  Status Keep(const Request& request, const Result<Transfer>& transfer) {
    if (transfer.ok()) transfers_.insert_or_assign({request.id, request.attempt}, *transfer);
    return transfer.status();
  }

  const Transfer& TransferOf(const Request& request) const {
    return transfers_.at({request.id, request.attempt});
  }

  std::optional<Agent> agent_;
  std::optional<Cache> cache_;
  std::optional<HugePool> huge_;
  std::optional<Peer> peer_;
  std::optional<Publisher> publisher_;
  std::optional<HeldStream> stream_;
  std::map<std::pair<int, uint64_t>, Transfer> transfers_;
  Usage usage_;
};

}  // namespace

Status Child::Ask(const Command& command) {
  if (WriteMessage(socket(), command) && ReadMessage(socket(), answer_)) {
    return {answer_.code, answer_.message.str()};
  }
  Kill();
  return {Code::kInternal, "the child crashed or hangs"};
}

void Child::Require(const Command& command) {
  EXPECT_THAT(Ask(command), IsOk()) << "for alternative " << command.index() << " of Command";
}

Usage Child::Measure() {
  Require(MeasureUsage{});
  return answer_.usage;
}

void ServeAsChild() {
  Rank rank;
  for (Command command; ReadMessage(STDIN_FILENO, command);) {
    WriteMessage(STDIN_FILENO, rank.Obey(command));
  }
}

}  // namespace kvhaul::test
