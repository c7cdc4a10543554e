// What the dataclasses Model and Layout call.

#include "python/native/module.h"
#include "python/native/records.h"

namespace kvhaul::python {
namespace {

using GroupsHint = KVHAUL_HINT("dict[str, kvhaul.GroupOptions]");
using LayoutsHint = KVHAUL_HINT("collections.abc.Sequence[kvhaul.Layout]");

Layout ForModel(const Model& model, int tp, int pp, int cp, int cp_interleave, int rank,
                const std::vector<int>& stage_layers, int page_size, int64_t pages,
                int64_t state_slots, const std::string& format, std::optional<DType> kv_dtype,
                const std::vector<float>& key_scales, const std::vector<float>& value_scales,
                bool transpose_ssm, const GroupsHint& groups) {
  LayoutOptions options = {tp,           pp,         cp,           cp_interleave, rank,
                           stage_layers, page_size,  pages,        state_slots,   format,
                           kv_dtype,     key_scales, value_scales, transpose_ssm};
  if (!groups.is_none()) options.groups = Load<decltype(options.groups)>("groups", groups);
  return Unwrap(Layout::ForModel(model, options));
}

// The dataclass may hold anything, and the SDK's methods need a valid layout.
template <typename Value, typename... Arguments>
auto IfValid(Value (Layout::*method)(Arguments...) const) {
  return [method](const Layout& layout, Arguments... arguments) {
    Unwrap(layout.Validate());
    return (layout.*method)(arguments...);
  };
}

}  // namespace

void BindLayouts(nb::module_& module) {
  module.def("load_model", [](const std::string& path) { return Unwrap(Model::Load(path)); });
  module.def("model_from_config",
             [](const std::string& json) { return Unwrap(Model::FromConfig(json)); });

  const LayoutOptions usual;
  module.def("layout_for_model", &ForModel, "model"_a, nb::kw_only(), "tp"_a = usual.tp,
             "pp"_a = usual.pp, "cp"_a = usual.cp, "cp_interleave"_a = usual.cp_interleave,
             "rank"_a = usual.rank, "stage_layers"_a = nb::tuple(), "page_size"_a = usual.page_size,
             "pages"_a = usual.pages, "state_slots"_a = usual.state_slots,
             "format"_a = usual.format, "kv_dtype"_a = nb::none(), "key_scales"_a = nb::tuple(),
             "value_scales"_a = nb::tuple(), "transpose_ssm"_a = usual.transpose_ssm,
             "groups"_a = nb::none(), "The cache of one rank of a model.");
  module.def("validate_layout", [](const Layout& layout) { Unwrap(layout.Validate()); });
  module.def("bytes_per_token", IfValid(&Layout::BytesPerToken));
  module.def("state_bytes", IfValid(&Layout::StateBytes));
  module.def("request_bytes", IfValid(&Layout::RequestBytes));
  module.def("pool_bytes", IfValid(&Layout::PoolBytes));
  module.def("layout_report", IfValid(&Layout::ToString));
  module.def("layout_json", IfValid(&Layout::ToJson));
  module.def(
      "plan",
      [](const LayoutsHint& sources, const LayoutsHint& destinations, int64_t tokens) {
        return Unwrap(Plan(Load<std::vector<Layout>>("sources", sources),
                           Load<std::vector<Layout>>("destinations", destinations), tokens));
      },
      "sources"_a, "destinations"_a, "tokens"_a,
      "The routes of one request between two instances, given each rank's layout.");
}

}  // namespace kvhaul::python
