// kvhaul::Peer.

#include <future>

#include "engine/agent/handles.h"
#include "engine/agent/setup.h"
#include "engine/limits.h"

namespace kvhaul {
namespace {

using engine::Node;
using engine::ToPublic;

// Runs `ask` on the loop, and waits for what it passes to its callback.
template <typename T>
Result<T> Await(engine::Runtime& runtime, auto ask) {
  std::promise<absl::StatusOr<T>> answer;
  auto answered = answer.get_future();
  KVHAUL_RETURN_IF_ERROR(
      ToPublic(runtime.Post([ask, answer = std::move(answer)](Node& node) mutable {
        ask(node, [answer = std::move(answer)](absl::StatusOr<T> value) mutable {
          answer.set_value(std::move(value));
        });
      })));
  return ToPublic(answered.get());
}

}  // namespace

Peer::Peer(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::string& Peer::address() const { return impl_->address; }

Status Peer::Wait() const { return Describe().status(); }

Result<PeerInfo> Peer::Describe() const {
  return Await<PeerInfo>(*impl_->runtime, [id = impl_->id](Node& node, auto done) {
    node.Describe(id, std::move(done));
  });
}

Result<std::string> Peer::Ask(std::string_view question, std::chrono::milliseconds timeout) const {
  if (question.size() > engine::kMaxQuestionBytes) {
    return ToPublic(
        engine::Invalid("a question has at most ", engine::kMaxQuestionBytes, " bytes"));
  }
  KVHAUL_ASSIGN_OR_RETURN(const engine::Duration patience,
                          ToPublic(engine::CheckTimeout("timeout", timeout)));
  return Await<std::string>(*impl_->runtime,
                            [id = impl_->id, question, patience](Node& node, auto done) {
                              node.Ask(id, std::string(question), patience, std::move(done));
                            });
}

}  // namespace kvhaul
