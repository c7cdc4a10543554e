#include "kvhaul/transfer.h"

#include "base/status_macros.h"
#include "engine/agent/handles.h"
#include "engine/agent/setup.h"

namespace kvhaul {

using engine::Node;
using engine::Outcome;
using engine::ToPublic;

Transfer::Transfer(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::string& Transfer::key() const { return impl_->record->key().name; }
uint64_t Transfer::attempt() const { return impl_->record->key().attempt; }
bool Transfer::is_send() const { return impl_->record->peer() == engine::Record::kNoPeer; }
bool Transfer::operator==(const Transfer& other) const {
  return impl_->record == other.impl_->record;
}

std::optional<Status> Transfer::Poll() const { return WaitFor({}); }

std::optional<Status> Transfer::WaitFor(std::chrono::nanoseconds patience) const {
  const Outcome* outcome = impl_->record->Await(patience);
  return outcome == nullptr ? std::nullopt : std::optional(ToPublic(outcome->status));
}

Status Transfer::Wait() const { return *WaitFor(std::chrono::nanoseconds::max()); }

int Transfer::landed_layers() const { return impl_->record->landed_layers(); }

Status Transfer::WaitLayer(int layer) const {
  if (is_send()) return {Code::kInvalidArgument, "WaitLayer is for a receive"};
  KVHAUL_RETURN_IF_ERROR(ToPublic(engine::CheckLayer(layer, impl_->record->layout->layers)));
  impl_->record->AwaitLayer(layer);
  const Outcome* outcome = impl_->record->outcome();
  return outcome == nullptr ? Status() : ToPublic(outcome->status);
}

void Transfer::Cancel() const {
  const absl::Status cause =
      absl::CancelledError(is_send() ? "the send was cancelled" : "the receive was cancelled");
  impl_->runtime->Post([id = impl_->record->id(), cause](Node& node) { node.Fail(id, cause); })
      .IgnoreError();
}

std::optional<int64_t> Transfer::receiver_prefix() const {
  return impl_->record->receiver_prefix();
}

Status Transfer::SetAttachment(std::string attachment) const {
  KVHAUL_RETURN_IF_ERROR(ToPublic(engine::CheckAttachment(attachment)));
  if (!impl_->record->ClaimAttachment()) {
    return {Code::kInvalidArgument,
            "SetAttachment is for a send with late_attachment, and only once"};
  }
  return ToPublic(impl_->runtime->Post(
      [id = impl_->record->id(), attachment = std::move(attachment)](Node& node) mutable {
        node.SetAttachment(id, std::move(attachment));
      }));
}

std::string Transfer::attachment() const {
  const Outcome* outcome = impl_->record->outcome();
  return outcome == nullptr ? std::string() : outcome->attachment;
}

TransferStats Transfer::stats() const {
  const Outcome* outcome = impl_->record->outcome();
  if (outcome == nullptr) return {};
  return {outcome->bytes, impl_->record->elapsed(), outcome->paths};
}

}  // namespace kvhaul
