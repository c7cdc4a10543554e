#include "engine/rows/segments.h"

#include <algorithm>
#include <optional>

#include "base/status_macros.h"
#include "engine/layout/placement.h"
#include "engine/layout/sizes.h"
#include "engine/limits.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

using kernels::Element;
using kernels::Encoding;
using kernels::kFp8Block;
using kernels::Segment;
using Parts = std::span<const ConstValues>;
using Segments = std::vector<Segment>;

bool IsFp8(DType dtype) { return dtype == DType::kFp8E4m3 || dtype == DType::kFp8E5m2; }
bool IsPlain(DType dtype) {
  return dtype == DType::kBf16 || dtype == DType::kFp16 || dtype == DType::kFp32;
}

Element ElementOf(DType dtype) {
  switch (dtype) {
    case DType::kFp8E4m3:
      return Element::kFp8E4m3;
    case DType::kFp8E5m2:
      return Element::kFp8E5m2;
    case DType::kFp16:
      return Element::kFp16;
    case DType::kBf16:
      return Element::kBf16;
    case DType::kFp32:
      return Element::kFp32;
    default:
      return Element::kByte;
  }
}

int64_t WidthOf(const Field& field) { return RowBytes(field) / SizeOf(field.dtype); }
int64_t WidthOf(Parts parts) { return parts[0].width + (parts.size() == 2 ? parts[1].width : 0); }

std::optional<FieldLayer> FindIn(const Group& group, std::string_view name, int layer) {
  const auto field = std::ranges::find(group.fields, name, &Field::name);
  if (field == group.fields.end()) return std::nullopt;
  const auto plane = std::ranges::lower_bound(field->planes, layer, {}, &Plane::layer);
  if (plane == field->planes.end() || plane->layer != layer) return std::nullopt;
  return FieldLayer{&group, &*field, &*plane};
}

// The field that holds a scale for each block of the target's values.
std::optional<FieldLayer> ScalesOf(const FieldLayer& target) {
  const Field& field = *target.field;
  const int layer = target.plane->layer;
  if (field.dtype == DType::kFp4x2) return FindIn(*target.group, field.name + "_scale", layer);
  if (field.dtype != DType::kFp8E4m3 || field.name != "index_key") return std::nullopt;
  return FindIn(*target.group, "index_scale", layer);
}

absl::Status CheckPart(const ConstValues& part) {
  if (SizeOf(part.dtype) == 0) return Invalid("the type of the values is unknown");
  if (part.width < 1 || part.width > 2 * kMaxRowBytes) {
    return Invalid("values cannot have a width of ", part.width);
  }
  const int64_t bytes = part.width * SizeOf(part.dtype);
  if (part.stride != 0 && part.stride < bytes) {
    return Invalid("the stride of the values is ", part.stride, " bytes, but a row has ", bytes);
  }
  if ((reinterpret_cast<uintptr_t>(part.data) | part.stride) % SizeOf(part.dtype) == 0) {
    return absl::OkStatus();
  }
  return Invalid("the address and stride of ", NameOf(part.dtype), " values must be aligned to ",
                 SizeOf(part.dtype), " bytes");
}

absl::Status CheckWidth(Parts parts, int64_t width) {
  if (WidthOf(parts) == width) return absl::OkStatus();
  return Invalid("the values have a width of ", WidthOf(parts), ", but a row has ", width);
}

absl::Status CheckAligned(const kernels::PagedRows& rows) {
  uint64_t bits = rows.base | rows.page_stride | rows.slot_stride;
  for (const int64_t stride : rows.strides) bits |= stride;
  if (bits % BytesOf(rows.element) == 0) return absl::OkStatus();
  return Invalid("the pool's rows are not aligned to their elements of ", BytesOf(rows.element),
                 " bytes");
}

kernels::Matrix MatrixOf(const ConstValues& part) {
  const int64_t stride = part.stride != 0 ? part.stride : part.width * SizeOf(part.dtype);
  return {reinterpret_cast<uintptr_t>(part.data), static_cast<uint64_t>(stride),
          static_cast<uint32_t>(part.width), ElementOf(part.dtype)};
}

// A stride that is never taken may be anything, so it is left out of the check of alignment.
kernels::PagedRows RowsOf(const FieldLayer& target, const Addresses& addresses) {
  const auto& [group, field, plane] = target;
  kernels::PagedRows rows{.base = addresses.Of(*group, *plane),
                          .page_stride = group->pages > 1 ? field->page_stride : 0,
                          .slot_stride = group->page_size > 1 ? field->slot_stride : 0,
                          .page_size = kernels::Divisor::Of(group->page_size),
                          .element = ElementOf(field->dtype)};
  auto axis = field->axes.rbegin();
  for (int place = 2; place >= 0 && axis != field->axes.rend(); --place, ++axis) {
    if (place == 2) rows.inner_size = kernels::Divisor::Of(axis->size);
    if (place == 1) rows.middle_size = kernels::Divisor::Of(axis->size);
    rows.strides[place] = axis->size > 1 ? axis->stride : 0;
  }
  return rows;
}

// Value for value: as they are, or cast.
absl::StatusOr<Segments> ByElement(const FieldLayer& target, const Addresses& addresses,
                                   Parts parts) {
  const DType dtype = target.field->dtype;
  Segments segments;
  Segment next{.scale = IsFp8(dtype) ? target.plane->scale : 1, .data = RowsOf(target, addresses)};
  for (const ConstValues& part : parts) {
    next.encoding = part.dtype == dtype ? Encoding::kVerbatim : Encoding::kCast;
    if (next.encoding == Encoding::kCast) {
      if (!IsPlain(part.dtype) || (!IsPlain(dtype) && !IsFp8(dtype))) {
        return Invalid("it holds ", NameOf(dtype), ", which does not convert to or from values of ",
                       NameOf(part.dtype));
      }
      if (next.scale == 0) return Invalid("its FP8 scale is 0");
    }
    next.values = MatrixOf(part);
    segments.push_back(next);
    next.data.first += part.width;
  }
  KVHAUL_RETURN_IF_ERROR(CheckWidth(parts, WidthOf(*target.field)));
  return segments;
}

// Quantised values and their scales, each as they are.
absl::StatusOr<Segments> AlreadyQuantised(const FieldLayer& target, const FieldLayer& scales,
                                          const Addresses& addresses, Parts parts) {
  KVHAUL_ASSIGN_OR_RETURN(Segments segments, ByElement(target, addresses, parts.first(1)));
  const absl::StatusOr<Segments> second = ByElement(scales, addresses, parts.last(1));
  KVHAUL_RETURN_IF_ERROR(Within(second.status(), "its scales"));
  segments.push_back(second->front());
  return segments;
}

absl::StatusOr<Segments> InBlocks(const FieldLayer& target, const FieldLayer& scales,
                                  const Addresses& addresses, Parts parts) {
  const bool fp4 = target.field->dtype == DType::kFp4x2;
  const int per_byte = fp4 ? 2 : 1;
  KVHAUL_RETURN_IF_ERROR(CheckWidth(parts, WidthOf(*target.field) * per_byte));
  Segment next{.encoding = fp4 ? Encoding::kFp4Blocks : Encoding::kFp8Blocks,
               .data = RowsOf(target, addresses),
               .scales = RowsOf(scales, addresses)};
  Segments segments;
  for (const ConstValues& part : parts) {
    const bool may_end_early = !fp4 && &part == &parts.back();
    if (part.width % next.block_values() != 0 && !may_end_early) {
      return Invalid("a width of ", part.width, " would split a block of ", next.block_values());
    }
    next.values = MatrixOf(part);
    segments.push_back(next);
    next.data.first += part.width / per_byte;
    next.scales.first += next.blocks();
  }
  const DType scale_dtype = fp4 ? DType::kUint8 : DType::kFp32;
  if (scales.field->dtype == scale_dtype && WidthOf(*scales.field) == next.scales.first) {
    return segments;
  }
  return Invalid("field ", Quoted(scales.field->name), " must hold ", next.scales.first,
                 " scales of ", NameOf(scale_dtype));
}

// A row of bytes: the FP8 latent, its fp32 scales, and the bf16 rotary part.
absl::StatusOr<Segments> SparseRow(const FieldLayer& target, const Addresses& addresses,
                                   Parts parts) {
  const Field& field = *target.field;
  if (field.axes.size() != 1 || field.axes[0].stride != 1) {
    return Invalid("a sparse row must be one run of bytes");
  }
  // Only one split gives the row its size: a block takes this much less than it would in bf16.
  constexpr int64_t kSavedByBlock = kFp8Block - sizeof(float);
  const int64_t saved = 2 * WidthOf(parts) - RowBytes(field);
  const int64_t blocks = saved / kSavedByBlock;
  const int64_t latent = blocks * kFp8Block;
  if (blocks < 1 || saved % kSavedByBlock != 0 || latent > WidthOf(parts)) {
    return Invalid("values with a width of ", WidthOf(parts), " do not make a sparse row of ",
                   RowBytes(field), " bytes");
  }
  if (parts.size() == 2 && parts[0].width != latent) {
    return Invalid("the first part has a width of ", parts[0].width, ", but the latent has ",
                   latent);
  }
  const auto stretch = [&](int64_t offset, Element element, int64_t count) {
    kernels::PagedRows rows = RowsOf(target, addresses);
    rows.base += offset;
    rows.element = element;
    rows.strides[2] = BytesOf(element);
    rows.inner_size = kernels::Divisor::Of(std::max<int64_t>(count, 1));
    return rows;
  };
  Segment quantised{.encoding = Encoding::kFp8Blocks,
                    .values = MatrixOf(parts.front()),
                    .data = stretch(0, Element::kFp8E4m3, latent),
                    .scales = stretch(latent, Element::kFp32, blocks)};
  const int64_t rope = WidthOf(parts) - latent;
  Segment rotary{
      .encoding = parts.back().dtype == DType::kBf16 ? Encoding::kVerbatim : Encoding::kCast,
      .values = MatrixOf(parts.back()),
      .data = stretch(latent + blocks * sizeof(float), Element::kBf16, rope)};
  if (parts.size() == 1) rotary.values.base += latent * SizeOf(parts[0].dtype);
  quantised.values.width = latent;
  rotary.values.width = rope;
  return Segments{quantised, rotary};
}

absl::StatusOr<Segments> ChooseEncoding(const FieldLayer& target, const Addresses& addresses,
                                        Parts parts) {
  const Field& field = *target.field;
  const bool plain = std::ranges::all_of(parts, IsPlain, &ConstValues::dtype);
  if (plain && field.dtype == DType::kUint8 && field.name == "latent") {
    return SparseRow(target, addresses, parts);
  }
  const std::optional<FieldLayer> scales = ScalesOf(target);
  if (!scales && plain && field.dtype == DType::kFp4x2) {
    return Invalid("FP4 needs its scales in a field ", Quoted(field.name + "_scale"));
  }
  if (!scales) return ByElement(target, addresses, parts);
  if (plain) return InBlocks(target, *scales, addresses, parts);
  if (parts.front().dtype == parts.back().dtype) return ByElement(target, addresses, parts);
  if (parts[0].dtype == field.dtype && parts[1].dtype == scales->field->dtype) {
    return AlreadyQuantised(target, *scales, addresses, parts);
  }
  return Invalid("quantised parts must be ", NameOf(field.dtype), " and scales of ",
                 NameOf(scales->field->dtype), ", not ", NameOf(parts[0].dtype), " and ",
                 NameOf(parts[1].dtype));
}

}  // namespace

absl::StatusOr<FieldLayer> FindFieldLayer(const Layout& layout, std::string_view group,
                                          std::string_view field, int layer) {
  KVHAUL_RETURN_IF_ERROR(CheckLayer(layer, layout.layers));
  if (!group.empty() && std::ranges::count(layout.groups, group, &Group::name) == 0) {
    return Invalid("the pool has no group ", Quoted(group));
  }
  std::optional<FieldLayer> found;
  bool in_some_layer = false;
  for (const Group& candidate : layout.groups) {
    if (!group.empty() && candidate.name != group) continue;
    in_some_layer |= std::ranges::count(candidate.fields, field, &Field::name) != 0;
    const std::optional<FieldLayer> here = FindIn(candidate, field, layer);
    if (here && found) {
      return Invalid("groups ", Quoted(found->group->name), " and ", Quoted(candidate.name),
                     " both have field ", Quoted(field), " in layer ", layer, ": set `group`");
    }
    if (here) found = here;
  }
  if (found) return *found;
  const std::string where = group.empty() ? "the pool" : "group " + Quoted(group);
  if (!in_some_layer) return Invalid(where, " has no field ", Quoted(field));
  return Invalid(where, " does not hold layer ", layer, " of field ", Quoted(field));
}

absl::StatusOr<Segments> SegmentsOf(const FieldLayer& target, const Addresses& addresses,
                                    Parts parts) {
  if (parts.empty() || parts.size() > 2) {
    return Invalid("a row has one or two parts, not ", parts.size());
  }
  for (const ConstValues& part : parts) KVHAUL_RETURN_IF_ERROR(CheckPart(part));
  KVHAUL_ASSIGN_OR_RETURN(Segments segments, ChooseEncoding(target, addresses, parts));
  for (const Segment& segment : segments) {
    KVHAUL_RETURN_IF_ERROR(CheckAligned(segment.data));
    KVHAUL_RETURN_IF_ERROR(CheckAligned(segment.scales));
  }
  return segments;
}

}  // namespace kvhaul::engine
