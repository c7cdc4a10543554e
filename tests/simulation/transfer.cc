#include "tests/simulation/transfer.h"

#include <algorithm>

namespace kvhaul::simulation {

Transfer::Transfer(World& world, const Transfers& all, Job& job, engine::Role role,
                   Process& process, uint64_t id, Cache& cache, Selection selection)
    : world_(world),
      all_(all),
      number_(all.size() + 1),
      job_(job),
      role_(role),
      process_(process),
      id_(id),
      cache_(cache),
      arena_(cache.arena()),
      selection_(std::move(selection)),
      bytes_(cache.Locate(selection_)),
      published_(cache.layout().layers, engine::kNoTokens) {
  world_.Tell(name(), " starts");
}

std::string Transfer::name() const {
  return absl::StrCat(is_send() ? "the send of " : "the receive of ", job_.key.ToString(), " on ",
                      process_.name());
}

void Transfer::Unfence() {
  if (!live()) return;
  fenced_ = false;
  if (is_send()) return RevealPublished();
  for (const Byte& byte : bytes_) arena_.uses[byte.offset] = Use::kOpen;
}

void Transfer::Publish(engine::Step step) {
  std::fill_n(published_.begin(), step.layers, step.tokens);
  if (live() && !fenced_) RevealPublished();
}

void Transfer::RevealPublished() {
  for (const Byte& byte : bytes_) {
    if (byte.token >= published_[byte.layer]) continue;
    arena_.cells[byte.offset] = {byte.place, number_};
    arena_.uses[byte.offset] = Use::kOffered;
  }
}

void Transfer::Cancel(Task then) {
  job_.Allow(Fate::kPromptFailure);
  process_.Call([this, then = std::move(then)](engine::Node& node) mutable {
    world_.Tell(name(), " is cancelled");
    node.Fail(id_, absl::CancelledError("cancelled"));
    then();
  });
}

void Transfer::OnClaim() {
  if (!claimed_) claimed_ = world_.now();
  if (invited_retry_) world_.Violate(name(), " invited a retry, but has claimed its key");
}

void Transfer::OnReceiver(int64_t prefix) {
  const bool fits = prefix >= selection_.prefix && prefix <= selection_.tokens;
  if (!fits || (job_.fate != Fate::kAny && prefix != job_.prefix)) {
    world_.Violate(name(), " is told of a prefix of ", prefix, ", not ", job_.prefix);
  }
}

void Transfer::OnLayers(int layers) {
  const auto missing = [&](const Byte& byte) {
    return byte.layer < layers && arena_.uses[byte.offset] != Use::kWritten;
  };
  if (live() && std::ranges::any_of(bytes_, missing)) {
    world_.Violate("rule 4: ", name(), " reports ", layers, " layers before they have landed");
  }
}

void Transfer::OnEnd(engine::Outcome outcome) {
  if (std::exchange(ended_, true)) return world_.Violate(name(), " ends twice");
  if (process_.dead()) return;
  world_.Tell(name(), " ends: ", outcome.status.ToString());
  world_.Count(absl::StrCat(is_send() ? "send " : "receive ",
                            absl::StatusCodeToString(outcome.status.code())));
  if (!outcome.status.ok()) JudgeFailure(outcome.status);
  if (outcome.status.ok() && !is_send()) JudgeReceived(outcome);
  for (const Byte& byte : bytes_) {
    arena_.cells[byte.offset] = {};
    arena_.uses[byte.offset] = Use::kForbidden;
  }
  cache_.GiveBack(selection_);
}

void Transfer::JudgeFailure(const absl::Status& error) {
  if (job_.fate < (absl::IsDeadlineExceeded(error) ? Fate::kAny : Fate::kPromptFailure)) {
    world_.Violate(name(), " has no reason to end with ", error.ToString());
  }
  if (engine::ToPublic(error).remedy() != Remedy::kRetryLater) return;
  if (is_send() && job_.parked) return;
  if (is_send() || claimed_) {
    world_.Violate(name(), " invites a retry, but has claimed its key: ", error.ToString());
  }
  invited_retry_ = true;
  if (retry != nullptr) retry();
}

void Transfer::JudgeReceived(const engine::Outcome& outcome) {
  for (const Byte& byte : bytes_) {
    const std::string_view flaw = Flaw(byte);
    if (flaw.empty()) continue;
    return world_.Violate("rule 4: ", name(), " is OK, but token ", byte.token, " of layer ",
                          byte.layer, " has a byte ", flaw);
  }
  if (outcome.bytes != std::ssize(bytes_)) {
    world_.Violate("rule 4: ", name(), " counts ", outcome.bytes, " bytes of ", bytes_.size());
  }
  if (!job_.forged && outcome.attachment != job_.attachment) {
    world_.Violate("rule 4: ", name(), " is OK with the wrong attachment");
  }
  for (const PathStats& path : outcome.paths) {
    world_.Count(absl::StrCat(NameOf(path.path), " path"));
    if (path.fell_back) world_.Count("fallback");
  }
  for (const Group& group : cache_.layout().groups) {
    if (!group.state) world_.Count(group.format);
  }
}

std::string_view Transfer::Flaw(const Byte& byte) const {
  if (arena_.uses[byte.offset] != Use::kWritten) return "that never came";
  if (job_.forged) return {};
  const Cell cell = arena_.cells[byte.offset];
  if (cell.send == 0 || &all_[cell.send - 1]->job_ != &job_) return "of another request";
  if (cell.place != byte.place) return "that is damaged or misplaced";
  // The ranks that it planned for were all there when it first named the key.
  if (all_[cell.send - 1]->process_.born() > claimed_) return "of a later incarnation";
  return {};
}

}  // namespace kvhaul::simulation
