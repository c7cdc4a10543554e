// Copies between local pools, and rows as numbers.

#include <algorithm>

#include "python/native/module.h"
#include "python/native/owned.h"
#include "python/native/tensors.h"

namespace kvhaul::python {
namespace {

using PlaceHint = KVHAUL_HINT("kvhaul.Selection | kvhaul.Indices | kvhaul._types.Ids");
using IndicesHint = KVHAUL_HINT("kvhaul.Indices | kvhaul._types.Ids");

// From kvhaul.Indices, or from bare ids.
class HeldIndices {
 public:
  explicit HeldIndices(nb::handle from)
      : whole_(nb::isinstance(from, Imported("kvhaul", "Indices"))),
        ids_(whole_ ? nb::getattr(from, "ids") : nb::borrow(from), "ids"),
        map_(whole_ ? nb::getattr(from, "map") : nb::none(), "map"),
        by_page_(whole_ && Load<bool>("by_page", from.attr("by_page"))) {}

  Indices get() const { return {ids_.span(), by_page_, map_.span()}; }

 private:
  bool whole_;
  Table<int64_t> ids_;
  Table<int64_t> map_;
  bool by_page_;
};

int32_t* WordOf(nb::handle skipped) {
  if (skipped.is_none()) return nullptr;
  const std::span word = Tensor(skipped, "skipped", /*writable=*/true).AsTable<int32_t>();
  if (word.empty()) RaiseInvalid("skipped is empty");
  return word.data();
}

void CopyAny(const OwnedPool& source, const PlaceHint& from, const OwnedPool& destination,
             const PlaceHint& to, const StreamHint& stream, const std::vector<std::string>& groups,
             int first_layer, std::optional<int> layer_count, CopyMethod method, int block_quota,
             const TensorHint& skipped) {
  const CopyOptions options = {StreamOf(stream), groups,      first_layer,    layer_count,
                               method,           block_quota, WordOf(skipped)};
  const auto copy = [&, pools = std::pair(source.Share(), destination.Share())](
                        const auto& from_place, const auto& to_place) {
    Unlocked([&] { return Copy(*pools.first, from_place, *pools.second, to_place, options); });
  };
  if (nb::isinstance(from, DataclassOf<Selection>().type)) {
    copy(Load<Selection>("source_place", from), Load<Selection>("destination_place", to));
  } else {
    copy(HeldIndices(from).get(), HeldIndices(to).get());
  }
}

// The most rows that a call can touch, for a check that C++ cannot make of a bare pointer.
int64_t RowsOf(const Layout& layout, const Indices& slots, const std::string& group_name,
               const std::string& field_name, int layer) {
  int per_id = 1;
  for (const Group& group : layout.groups) {
    if (!slots.by_page || (!group_name.empty() && group.name != group_name)) continue;
    for (const Field& field : group.fields) {
      if (field.name == field_name && std::ranges::count(field.planes, layer, &Plane::layer) != 0)
        per_id = std::max(per_id, group.page_size);
    }
  }
  return std::ssize(slots.ids) * per_id;
}

template <typename Void>
BasicValues<Void> MatrixOf(const Tensor& tensor, int64_t rows) {
  const std::vector<int64_t> shape = tensor.shape();
  if (shape.empty() || shape[0] != rows)
    RaiseInvalid("each part needs a row for each of the " + std::to_string(rows) + " slots");
  if (!tensor.IsContiguousFrom(1) || (rows > 1 && tensor.strides()[0] <= 0))
    RaiseInvalid("the rows of a part must be contiguous, and follow at a positive stride");
  if (!tensor.dtype()) RaiseInvalid("a part has a type that no cache has");
  int64_t width = 1;
  for (size_t i = 1; i < shape.size(); ++i) width *= shape[i];
  return {tensor.data(), *tensor.dtype(), width, rows > 1 ? tensor.strides()[0] : 0};
}

template <typename Void, auto kAccess>
void AccessRows(const OwnedPool& owned, const std::string& field, int layer,
                const IndicesHint& slots, const TensorsHint& parts, const StreamHint& stream,
                const std::string& group, const TensorHint& skipped) {
  const auto pool = owned.Share();
  const HeldIndices indices(slots);
  const int64_t rows = RowsOf(pool->layout(), indices.get(), group, field, layer);
  if (nb::hasattr(parts, "__dlpack__")) RaiseInvalid("parts is a list of one or two tensors");
  std::vector<Tensor> tensors;
  std::vector<BasicValues<Void>> matrices;
  for (const nb::handle part : ItemsOf(nb::str("parts"), parts))
    matrices.push_back(
        MatrixOf<Void>(tensors.emplace_back(part, "a part", !std::is_const_v<Void>), rows));
  const RowOptions options = {StreamOf(stream), group, WordOf(skipped)};
  Unlocked([&] { return kAccess(*pool, field, layer, indices.get(), matrices, options); });
}

void BindRows(nb::module_& module, const char* name, auto function, const char* doc) {
  module.def(name, function, "pool"_a, "field"_a, "layer"_a, "slots"_a, "parts"_a, nb::kw_only(),
             "stream"_a = nb::none(), "group"_a = "", "skipped"_a = nb::none(), doc);
}

}  // namespace

void BindCopies(nb::module_& module) {
  module.def("copy", &CopyAny, "source"_a, "source_place"_a, "destination"_a, "destination_place"_a,
             nb::kw_only(), "stream"_a = nb::none(), "groups"_a = nb::tuple(), "first_layer"_a = 0,
             "layer_count"_a = nb::none(), "method"_a = CopyMethod::kAuto, "block_quota"_a = 0,
             "skipped"_a = nb::none(),
             "Copies between two selections, or two tables of slots. On a GPU it is queued.");
  BindRows(module, "write_rows", &AccessRows<const void, WriteRows>,
           "Encodes one matrix, or two side by side, into the slots of a layer.");
  BindRows(module, "read_rows", &AccessRows<void, ReadRows>,
           "Decodes the slots of a layer into one matrix, or two side by side.");
}

}  // namespace kvhaul::python
