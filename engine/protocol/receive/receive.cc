#include "engine/protocol/receive/receive.h"

#include <algorithm>

namespace kvhaul::engine {

Receive::Receive(Context& context, Request request,
                 absl::AnyInvocable<void(const absl::Status&)> on_decided)
    : request_(std::move(request)),
      on_decided_(std::move(on_decided)),
      ending_(std::make_shared<Ending>(request_)),
      missing_rows_(request_.pool->layout->layers),
      deadline_(context.timers),
      reminder_(context.timers) {
  deadline_.Start(request_.timeout, [this] { Fail(Overdue()); });
}

void Receive::KeepReminding(absl::AnyInvocable<void()> remind) {
  constexpr Duration kInterval = kKeyMemory / 3;  // So one may be lost.
  if (request_.timeout <= kKeyMemory) return;
  reminder_.Start(kInterval, [this, remind = std::move(remind)]() mutable {
    remind();
    KeepReminding(std::move(remind));
  });
}

void Receive::AddPart(std::weak_ptr<Part> part) { parts_.push_back(std::move(part)); }

bool Receive::ReachedAllSources() const {
  return !parts_.empty() && std::ranges::all_of(parts_, [](const std::weak_ptr<Part>& weak) {
    const std::shared_ptr<Part> part = weak.lock();
    return part == nullptr || part->reached();
  });
}

void Receive::Unfence() {
  const std::shared_ptr<Receive> self = shared_from_this();
  request_.fenced = false;
  for (const std::weak_ptr<Part>& weak : parts_) {
    if (const std::shared_ptr<Part> part = weak.lock()) part->Resume();
  }
}

void Receive::AddMissingRows(std::span<const int> layers, int64_t rows) {
  for (const int layer : layers) missing_rows_[layer] += rows;
}

void Receive::ReportLayers() {
  const int before = landed_layers_;
  while (landed_layers_ < std::ssize(missing_rows_) && missing_rows_[landed_layers_] == 0)
    ++landed_layers_;
  if (landed_layers_ != before) request_.observer->OnLayers(landed_layers_);
}

void Receive::OnCommit(int source, std::string attachment, std::vector<PathStats> paths) {
  Outcome& outcome = ending_->outcome;
  if (!attachment.empty() && source > attachment_source_) {
    outcome.attachment = std::move(attachment);
    attachment_source_ = source;
  }
  for (PathStats& path : paths) {
    outcome.bytes += path.bytes;
    outcome.paths.push_back(std::move(path));
  }
  if (++commits_ == parts_.size()) Decide(absl::OkStatus());
}

void Receive::Fail(const absl::Status& error) {
  if (decided()) return;
  ending_->outcome.attachment.clear();
  Decide(parts_.empty() ? error : Spent(error));
}

void Receive::Decide(const absl::Status& status) {
  const std::shared_ptr<Receive> self = shared_from_this();
  const std::shared_ptr<Ending> ending = std::move(ending_);
  ending->outcome.status = status;
  deadline_.Stop();
  reminder_.Stop();
  on_decided_(status);
  for (const std::weak_ptr<Part>& weak : parts_) {
    const std::shared_ptr<Part> part = weak.lock();
    if (part != nullptr && !status.ok()) part->Abandon(status);
  }
  request_.pool.reset();
  request_.observer.reset();
}

absl::Status Receive::Overdue() const {
  std::string cause = parts_.empty() ? waiting_() : "";
  for (const std::weak_ptr<Part>& weak : parts_) {
    const std::shared_ptr<Part> part = weak.lock();
    if (part != nullptr && cause.empty()) cause = part->Waiting();
  }
  return absl::DeadlineExceededError(
      absl::StrCat("the receive timed out after ", ToString(request_.timeout), ": ", cause));
}

}  // namespace kvhaul::engine
