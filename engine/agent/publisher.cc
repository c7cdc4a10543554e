#include "kvhaul/publisher.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/agent/board.h"
#include "engine/agent/handles.h"

namespace kvhaul {

using engine::Invalid;
using engine::Node;
using engine::Placement;
using engine::ToPublic;

struct Publisher::Impl {
  ~Impl() {
    board->Finish();
    runtime->RemoveBoard(*board);
  }

  absl::StatusOr<std::shared_ptr<const Placement>> Extend(const Entry& entry) const;
  absl::Status Begin(std::span<const Entry> batch, Stream stream) const;

  absl::Status CheckStream(Stream stream) const {
    if (!kind.plain_memory || stream == nullptr) return absl::OkStatus();
    return Invalid("a pool in plain host memory is published at once, not after a stream; pin it");
  }

  std::shared_ptr<engine::Runtime> runtime;
  engine::PoolKind kind;
  std::unique_ptr<engine::Board> board;
};

absl::StatusOr<std::shared_ptr<const Placement>> Publisher::Impl::Extend(const Entry& entry) const {
  const engine::Record& send = *entry.send.impl_->record;
  const std::shared_ptr<const Placement> before = send.streamed_pages.load();
  if (entry.send.impl_->runtime != runtime || before == nullptr) {
    return Invalid("it is not a streamed send of the publisher's agent");
  }
  if (*send.pool_kind != kind) {
    return Invalid("its pool differs from the publisher's in name, layers or kind of memory");
  }
  KVHAUL_ASSIGN_OR_RETURN(Placement after,
                          engine::PlaceFurther(*send.layout, *before, entry.computed));
  return std::make_shared<const Placement>(std::move(after));
}

absl::Status Publisher::Impl::Begin(std::span<const Entry> batch, Stream stream) const {
  KVHAUL_RETURN_IF_ERROR(CheckStream(stream));
  engine::Board::Pass pass;
  std::vector<std::shared_ptr<const Placement>> placements;
  for (const Entry& entry : batch) {
    const engine::Record& record = *entry.send.impl_->record;
    auto placement = Extend(entry);
    if (!placement.ok()) return engine::Within(placement.status(), record.key().ToString());
    placements.push_back(*std::move(placement));
    pass.tokens_by_send.emplace_back(record.id(), entry.computed.tokens);
  }
  auto sorted = pass.tokens_by_send;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted, {}, [](const auto& entry) { return entry.first; }) !=
      sorted.end()) {
    return Invalid("a send is in the batch twice");
  }
  KVHAUL_ASSIGN_OR_RETURN(pass.number, board->Begin(stream));
  for (size_t i = 0; i < batch.size(); ++i)
    batch[i].send.impl_->record->streamed_pages = placements[i];
  return runtime->Post([&board = *board, pass = std::move(pass),
                        placements = std::move(placements)](Node& node) mutable {
    for (size_t i = 0; i < placements.size(); ++i)
      node.Extend(pass.tokens_by_send[i].first, std::move(placements[i]));
    board.Add(std::move(pass));
  });
}

Result<Publisher> Agent::NewPublisher(const Pool& pool) {
  KVHAUL_ASSIGN_OR_RETURN(const auto* registered,
                          ToPublic(engine::RegisteredWith(*impl_->runtime, pool)));
  const engine::PoolKind& kind = *registered->kind;
  std::optional<int> gpu = registered->backing.gpu;
  if (!gpu && !kind.plain_memory) gpu = transport::CurrentGpu().value_or(0);
  KVHAUL_ASSIGN_OR_RETURN(auto board, ToPublic(engine::Board::Create(gpu, kind.end_of_layers)));
  impl_->runtime->AddBoard(*board);
  return Publisher(std::make_unique<Publisher::Impl>(impl_->runtime, kind, std::move(board)));
}

Publisher::Publisher(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Publisher::Publisher(Publisher&&) noexcept = default;
Publisher& Publisher::operator=(Publisher&&) noexcept = default;
Publisher::~Publisher() = default;

Status Publisher::Begin(std::span<const Entry> batch, Stream stream) {
  return ToPublic(impl_->Begin(batch, stream));
}

Status Publisher::Publish(int layer, Stream stream) {
  KVHAUL_RETURN_IF_ERROR(ToPublic(engine::CheckLayer(layer, impl_->kind.layers)));
  KVHAUL_RETURN_IF_ERROR(ToPublic(impl_->CheckStream(stream)));
  return ToPublic(impl_->board->Mark(layer + 1, stream));
}

}  // namespace kvhaul
