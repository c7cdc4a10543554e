#include "engine/route/binding.h"

#include <algorithm>
#include <set>

#include "base/status_macros.h"
#include "engine/layout/validate.h"
#include "engine/route/agreement.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

absl::Status NotHeld(const Piece& piece, std::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat("group ", Quoted(piece.group), ": field ",
                                                    Quoted(piece.field),
                                                    ": the pool does not hold the route's ", what));
}

// Evenly spaced planes need no table, and may merge into longer runs.
void FoldEvenPlanes(std::vector<uintptr_t>& planes, kernels::Side& side) {
  const int64_t stride = planes.size() == 1 ? 0 : planes[1] - planes[0];
  if (stride < 0) return;
  for (size_t i = 0; i < planes.size(); ++i) {
    if (planes[i] != planes[0] + i * stride) return;
  }
  side.base += planes[0];
  side.plane_stride = stride;
  planes.clear();
}

}  // namespace

absl::StatusOr<BoundRoute::BoundPiece> BoundRoute::BindPiece(const Piece& piece,
                                                             const Layout& layout,
                                                             const Addresses& addresses, Role end) {
  const Group* group = Find(layout.groups, piece.group);
  const Field* field = group == nullptr ? nullptr : Find(group->fields, piece.field);
  if (field == nullptr) return NotHeld(piece, "field");
  if (piece.extents.size() != field->axes.size()) return NotHeld(piece, "axes");
  if (piece.layers.empty() || !std::ranges::is_sorted(piece.layers))
    return NotHeld(piece, "layers");
  TokenShard own_tokens = piece.source_tokens;
  TokenShard other_tokens = piece.destination_tokens;
  if (end == Role::kDestination) std::swap(own_tokens, other_tokens);
  for (const TokenShard& shard : {own_tokens, other_tokens}) {
    KVHAUL_RETURN_IF_ERROR(ValidateTokenShard(shard, group->tokens_per_slot));
  }
  if (RowShard(own_tokens, group->tokens_per_slot) != RowShard(*group))
    return NotHeld(piece, "tokens");

  BoundPiece bound{.group = static_cast<size_t>(group - layout.groups.data()),
                   .layers = piece.layers,
                   .other_rows = RowShard(other_tokens, group->tokens_per_slot),
                   .shape = {.planes = std::ssize(piece.layers), .run_bytes = SizeOf(field->dtype)},
                   .side = {.page_rows = group->page_size,
                            .page_stride = field->page_stride,
                            .row_stride = field->slot_stride}};
  std::set<const Axis*> seen;
  for (size_t d = 0; d < piece.extents.size(); ++d) {
    const auto& [name, range] = piece.extents[d];
    const Axis* axis = Find(field->axes, name);
    if (axis == nullptr || !seen.insert(axis).second || range.empty() ||
        !Range{axis->begin, axis->begin + axis->size}.Contains(range)) {
      return NotHeld(piece, absl::StrCat(Quoted(name), " ", range.begin, ":", range.end));
    }
    bound.shape.dims[d] = range.size();
    bound.side.strides[d] = axis->stride;
    bound.side.base += (range.begin - axis->begin) * axis->stride;
  }
  for (const int layer : piece.layers) {
    const Plane* plane = FindPlane(*field, layer);
    if (plane == nullptr) return NotHeld(piece, absl::StrCat("layer ", layer));
    bound.planes.push_back(addresses.Of(*group, *plane));
  }
  FoldEvenPlanes(bound.planes, bound.side);
  return bound;
}

absl::StatusOr<std::shared_ptr<const BoundRoute>> BoundRoute::Bind(
    const Route& route, std::shared_ptr<const Layout> layout, const Addresses& addresses,
    Role end) {
  auto bound = std::make_shared<BoundRoute>();
  for (const Piece& piece : route.pieces) {
    KVHAUL_ASSIGN_OR_RETURN(BoundPiece next, BindPiece(piece, *layout, addresses, end));
    bound->pieces_.push_back(std::move(next));
  }
  bound->layout_ = std::move(layout);
  return bound;
}

kernels::Side BoundRoute::side(int piece) const {
  const BoundPiece& bound = pieces_[piece];
  kernels::Side side = bound.side;
  if (!bound.planes.empty()) side.planes = bound.planes.data();
  return side;
}

RouteEnd::RouteEnd(std::shared_ptr<const BoundRoute> route,
                   std::shared_ptr<const Placement> placement, int64_t prefix)
    : route_(std::move(route)),
      placement_(std::move(placement)),
      prefix_(prefix),
      rows_(placement_->tables.size()) {
  for (const BoundRoute::BoundPiece& piece : route_->pieces_) {
    SharedRows& rows = rows_[piece.group];
    if (rows.count < 0) rows = FindSharedRows(piece.group, piece.other_rows);
  }
}

Range RouteEnd::LocalRows(size_t group_index, int64_t tokens) const {
  const Group& group = route_->layout_->groups[group_index];
  return RowShard(group).Local(
      FinalRows(group, placement_->tokens, prefix_, std::min(tokens, placement_->reach)));
}

RouteEnd::SharedRows RouteEnd::FindSharedRows(size_t group_index, const RowShard& other) const {
  const Group& group = route_->layout_->groups[group_index];
  const RowShard own(group);
  const Range local = LocalRows(group_index, placement_->tokens);
  const int per_entry = placement_->rows_per_entry(group);
  const int64_t table_start = placement_->Entries(group).begin * per_entry;
  if (other.whole() || other == own) return {local.size(), local.begin - table_start};

  SharedRows shared;
  const std::vector<int32_t>& table = placement_->tables[group_index];
  for (int64_t row = local.begin; row < local.end; ++row) {
    if (!other.Holds(own.Global(row))) continue;
    shared.slots.push_back(table[(row - table_start) / per_entry] * per_entry + row % per_entry);
    shared.locals.push_back(row);
  }
  shared.count = std::ssize(shared.slots);
  return shared;
}

int64_t RouteEnd::RowsBefore(int piece, int64_t tokens) const {
  const size_t group = route_->group(piece);
  const SharedRows& rows = rows_[group];
  const Range local = LocalRows(group, tokens);
  if (rows.locals.empty()) return std::min(local.size(), rows.count);
  return std::ranges::lower_bound(rows.locals, local.end) - rows.locals.begin();
}

Span RouteEnd::Whole(int piece) const {
  const BoundRoute::BoundPiece& bound = route_->pieces_[piece];
  return {piece, {0, bound.shape.planes}, {0, rows_[bound.group].count}};
}

Span RouteEnd::Part(int piece, Range layers, Range tokens) const {
  const std::span<const int> own = route_->layers(piece);
  const auto position = [&](int64_t layer) {
    return std::ranges::lower_bound(own, layer) - own.begin();
  };
  return {piece,
          {position(layers.begin), position(layers.end)},
          {RowsBefore(piece, tokens.begin), RowsBefore(piece, tokens.end)}};
}

bool RouteEnd::Contains(const Span& span) const {
  if (span.piece < 0 || span.piece >= route_->pieces()) return false;
  const Span whole = Whole(span.piece);
  return !span.planes.empty() && !span.rows.empty() && whole.planes.Contains(span.planes) &&
         whole.rows.Contains(span.rows);
}

int64_t RouteEnd::Bytes(const Span& span) const {
  return span.planes.size() * span.rows.size() * route_->row_bytes(span.piece);
}

int64_t RouteEnd::TotalBytes() const {
  int64_t bytes = 0;
  for (int piece = 0; piece < route_->pieces(); ++piece) bytes += Bytes(Whole(piece));
  return bytes;
}

kernels::Box RouteEnd::Shape(const Span& span) const {
  kernels::Box box = route_->pieces_[span.piece].shape;
  box.planes = span.planes.size();
  box.rows = span.rows.size();
  return box;
}

kernels::Side RouteEnd::PoolSide(const Span& span) const {
  const BoundRoute::BoundPiece& piece = route_->pieces_[span.piece];
  const SharedRows& rows = rows_[piece.group];
  kernels::Side side = route_->side(span.piece);
  side.base += span.planes.begin * side.plane_stride;
  if (side.planes != nullptr) side.planes += span.planes.begin;
  side.table = (rows.slots.empty() ? placement_->tables[piece.group] : rows.slots).data();
  side.by_slot = placement_->by_slot || !rows.slots.empty();
  side.first_row = rows.first + span.rows.begin;
  return side;
}

kernels::Box RouteEnd::Gather(const Span& span, uintptr_t packed) const {
  kernels::Box box = Shape(span);
  box.src = PoolSide(span);
  box.dst = box.Dense(packed);
  return box;
}

kernels::Box RouteEnd::Scatter(const Span& span, uintptr_t packed) const {
  kernels::Box box = Gather(span, packed);
  std::swap(box.src, box.dst);
  return box;
}

kernels::Box RouteEnd::CopyFrom(const RouteEnd& source, const Span& span) const {
  kernels::Box box = Shape(span);
  box.src = source.PoolSide(span);
  box.dst = PoolSide(span);
  return box;
}

}  // namespace kvhaul::engine
