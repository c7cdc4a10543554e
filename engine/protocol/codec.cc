#include "engine/protocol/codec.h"

#include <algorithm>

#include "engine/layout/validate.h"
#include "kvhaul/transfer.h"

namespace kvhaul::engine {
namespace {

constexpr size_t kMaxErrorBytes = 4096;

// Their numbers travel, so each list may only grow at its end.
consteval bool CountFromZero(auto... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}
static_assert(CountFromZero(DType::kUint8, DType::kFp4x2, DType::kFp8E4m3, DType::kFp8E5m2,
                            DType::kFp16, DType::kBf16, DType::kFp32));
static_assert(CountFromZero(Memory::kHost, Memory::kPinned, Memory::kDevice));
static_assert(CountFromZero(Path::kAuto, Path::kMapped, Path::kDirect, Path::kStaged, Path::kNccl));

void EncodeShard(const TokenShard& shard, wire::TokenShard& out) {
  out.set_ranks(shard.ranks);
  out.set_rank(shard.rank);
  out.set_interleave(shard.interleave);
}

TokenShard DecodeShard(const wire::TokenShard& shard) {
  return {shard.ranks(), shard.rank(), shard.interleave()};
}

void EncodeField(const Field& field, wire::Field& out) {
  out.set_name(field.name);
  out.set_dtype(static_cast<int>(field.dtype));
  out.set_page_stride(field.page_stride);
  out.set_slot_stride(field.slot_stride);
  for (const Axis& axis : field.axes) {
    wire::Axis& to = *out.add_axes();
    to.set_name(axis.name);
    to.set_total(axis.total);
    to.set_begin(axis.begin);
    to.set_size(axis.size);
    to.set_stride(axis.stride);
  }
  for (const Plane& plane : field.planes) {
    wire::Plane& to = *out.add_planes();
    to.set_layer(plane.layer);
    to.set_buffer(plane.buffer);
    to.set_offset(plane.offset);
    to.set_scale(plane.scale);
  }
}

Field DecodeField(const wire::Field& message) {
  Field field{.name = std::string(message.name()),
              .dtype = static_cast<DType>(std::min<uint32_t>(message.dtype(), UINT8_MAX)),
              .page_stride = message.page_stride(),
              .slot_stride = message.slot_stride()};
  for (const wire::Axis& axis : message.axes()) {
    field.axes.push_back(
        {std::string(axis.name()), axis.total(), axis.begin(), axis.size(), axis.stride()});
  }
  for (const wire::Plane& plane : message.planes()) {
    field.planes.push_back({plane.layer(), plane.buffer(), plane.offset(), plane.scale()});
  }
  return field;
}

}  // namespace

void Encode(const absl::Status& error, wire::Error& out) {
  out.set_code(error.raw_code());
  out.set_message(error.message().substr(0, kMaxErrorBytes));
}

absl::Status Decode(const wire::Error& error) {
  std::string text(std::string_view(error.message()).substr(0, kMaxErrorBytes));
  // It ends up in logs, where it must stay one line of text.
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  if (error.code() == 0) return absl::InternalError(text);
  return {static_cast<absl::StatusCode>(error.code()), text};
}

void Encode(const Layout& layout, wire::Layout& out) {
  out.set_model(layout.model);
  out.set_layers(layout.layers);
  out.set_last_stage(layout.last_stage);
  for (const Group& group : layout.groups) {
    wire::Group& to = *out.add_groups();
    to.set_name(group.name);
    to.set_state(group.state);
    to.set_pages(group.pages);
    to.set_page_size(group.page_size);
    to.set_tokens_per_slot(group.tokens_per_slot);
    to.set_window(group.window);
    EncodeShard(group.shard, *to.mutable_shard());
    for (const Field& field : group.fields) EncodeField(field, *to.add_fields());
  }
}

absl::StatusOr<std::shared_ptr<const Layout>> Decode(const wire::Layout& message) {
  Layout layout{std::string(message.model()), message.layers(), message.last_stage()};
  for (const wire::Group& from : message.groups()) {
    Group group{.name = std::string(from.name()),
                .state = from.state(),
                .pages = from.pages(),
                .page_size = from.page_size(),
                .tokens_per_slot = from.tokens_per_slot(),
                .window = from.window(),
                .shard = DecodeShard(from.shard())};
    for (const wire::Field& field : from.fields()) group.fields.push_back(DecodeField(field));
    layout.groups.push_back(std::move(group));
  }
  if (const absl::Status status = ValidateLayout(layout); !status.ok()) {
    return Violation("a bad layout: ", status.message());
  }
  return std::make_shared<const Layout>(std::move(layout));
}

void Encode(const Route& route, wire::Route& out) {
  for (const Piece& piece : route.pieces) {
    wire::Route::Piece& to = *out.add_pieces();
    to.set_group(piece.group);
    to.set_field(piece.field);
    to.mutable_layers()->Assign(piece.layers.begin(), piece.layers.end());
    for (const Extent& extent : piece.extents) {
      wire::Route::Extent& encoded = *to.add_extents();
      encoded.set_axis(extent.axis);
      encoded.set_begin(extent.range.begin);
      encoded.set_end(extent.range.end);
    }
    EncodeShard(piece.source_tokens, *to.mutable_source_tokens());
    EncodeShard(piece.destination_tokens, *to.mutable_destination_tokens());
  }
}

Route Decode(const wire::Route& message) {
  Route route;
  for (const wire::Route::Piece& from : message.pieces()) {
    Piece piece{.group = std::string(from.group()),
                .field = std::string(from.field()),
                .layers = {from.layers().begin(), from.layers().end()},
                .source_tokens = DecodeShard(from.source_tokens()),
                .destination_tokens = DecodeShard(from.destination_tokens())};
    for (const wire::Route::Extent& extent : from.extents()) {
      piece.extents.push_back({std::string(extent.axis()), {extent.begin(), extent.end()}});
    }
    route.pieces.push_back(std::move(piece));
  }
  return route;
}

void Encode(const Placement& placement, wire::Placement& out) {
  out.set_prefix(placement.prefix);
  out.set_by_slot(placement.by_slot);
  out.set_reach(std::min(placement.reach, placement.tokens));
  for (const std::vector<int32_t>& table : placement.tables) {
    out.add_tables()->mutable_ids()->Assign(table.begin(), table.end());
  }
}

absl::StatusOr<std::shared_ptr<const Placement>> Decode(const wire::Placement& message,
                                                        const Layout& layout, int64_t tokens) {
  Placement placement{.tokens = tokens,
                      .prefix = message.prefix(),
                      .by_slot = message.by_slot(),
                      .reach = std::clamp(message.reach(), kNoTokens, tokens)};
  for (const wire::Placement::Table& table : message.tables()) {
    placement.tables.emplace_back(table.ids().data(), table.ids().data() + table.ids().size());
  }
  if (const absl::Status status = CheckPlacement(layout, placement); !status.ok()) {
    return Violation("a bad page table: ", status.message());
  }
  return std::make_shared<const Placement>(std::move(placement));
}

void Encode(const Span& span, wire::Pull::Span& out) {
  out.set_piece(span.piece);
  out.set_first_plane(span.planes.begin);
  out.set_end_plane(span.planes.end);
  out.set_first_row(span.rows.begin);
  out.set_end_row(span.rows.end);
}

Span Decode(const wire::Pull::Span& message) {
  return {message.piece(),
          {message.first_plane(), message.end_plane()},
          {message.first_row(), message.end_row()}};
}

}  // namespace kvhaul::engine
