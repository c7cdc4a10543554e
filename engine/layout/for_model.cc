// Layout::ForModel: a model's cache, sharded for one rank and arranged in a format.

#include <algorithm>

#include "base/status_macros.h"
#include "engine/layout/attention_fields.h"
#include "engine/layout/formats.h"
#include "engine/layout/sharding.h"
#include "engine/layout/sizes.h"
#include "engine/layout/validate.h"
#include "engine/limits.h"
#include "engine/status.h"
#include "kvhaul/layout.h"

namespace kvhaul {
namespace engine {
namespace {

class LayoutBuilder {
 public:
  LayoutBuilder(const Model& model, const LayoutOptions& options, const Sharding& sharding)
      : model_(model), options_(options), sharding_(sharding) {}

  absl::StatusOr<Group> AttentionGroup(const Model::Attention& attention) {
    const auto found = options_.groups.find(attention.name);
    const GroupOptions own = found == options_.groups.end() ? GroupOptions{} : found->second;
    Group group{.name = attention.name,
                .format = own.format.value_or(options_.format),
                .pages = own.pages.value_or(options_.pages),
                .page_size = own.page_size.value_or(options_.page_size),
                .tokens_per_slot = attention.tokens_per_slot,
                .window = attention.window,
                .shard = sharding_.tokens()};
    KVHAUL_RETURN_IF_ERROR(ValidatePaging(group));
    KVHAUL_ASSIGN_OR_RETURN(Format format, FindFormat(group.format));
    if (attention.index_size != 0) format = IndexFormat(format);
    KVHAUL_ASSIGN_OR_RETURN(const std::vector<int> layers, sharding_.Layers(attention.layers));
    const DType dtype = own.kv_dtype.value_or(options_.kv_dtype.value_or(model_.dtype));
    KVHAUL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors,
                            AttentionTensors(attention, dtype, model_.dtype, sharding_));
    for (Tensor& tensor : tensors) {
      KVHAUL_RETURN_IF_ERROR(Arrange(format, std::move(tensor), layers, group, kv_buffers_));
    }
    for (Field& field : group.fields) SetScales(field);
    return group;
  }

  absl::StatusOr<Group> StateGroup(const Model::Recurrent& recurrent) {
    Group group{.name = recurrent.name,
                .state = true,
                .format = options_.format,
                .pages = options_.state_slots};
    KVHAUL_ASSIGN_OR_RETURN(const std::vector<int> layers, sharding_.Layers(recurrent.layers));
    KVHAUL_RETURN_IF_ERROR(AddConv(recurrent, layers, group));
    KVHAUL_RETURN_IF_ERROR(AddSsm(recurrent, layers, group));
    return group;
  }

 private:
  void SetScales(Field& field) const {
    const bool is_key = field.name == "key" || field.name == "latent";
    const std::vector<float>& scales = is_key ? options_.key_scales : options_.value_scales;
    if (scales.empty() || (!is_key && field.name != "value")) return;
    for (Plane& plane : field.planes) plane.scale = scales[plane.layer];
  }

  // One buffer for each layer holds the rank's part of every section, side by side.
  absl::Status AddConv(const Model::Recurrent& recurrent, const std::vector<int>& layers,
                       Group& group) {
    if (recurrent.conv.empty()) return absl::OkStatus();
    KVHAUL_ASSIGN_OR_RETURN(const Format format, FindFormat(options_.format));
    int64_t channels = 0;
    for (const Model::ConvSection& section : recurrent.conv) {
      auto axis = sharding_.StateHeads("channel", section.heads, section.head_size);
      if (!axis.ok()) return Within(axis.status(), section.name);
      group.fields.push_back({.name = section.name,
                              .dtype = model_.dtype,
                              .axes = {*axis, {"step", recurrent.conv_steps}}});
      KVHAUL_RETURN_IF_ERROR(ValidateShape(group.fields.back()));
      channels += axis->size;
    }
    const int64_t element = SizeOf(model_.dtype);
    int64_t offset = 0;
    for (Field& field : group.fields) {
      Axis& channel = field.axes[0];
      Axis& step = field.axes[1];
      channel.stride = format.conv_steps_first ? element : element * step.size;
      step.stride = format.conv_steps_first ? element * channels : element;
      PlaceState(field, layers, offset, element * channels * step.size);
      offset += channel.size * channel.stride;
    }
    state_buffers_ += layers.size();
    return absl::OkStatus();
  }

  absl::Status AddSsm(const Model::Recurrent& recurrent, const std::vector<int>& layers,
                      Group& group) {
    auto heads = sharding_.StateHeads("head", recurrent.heads);
    if (!heads.ok()) return Within(heads.status(), "ssm");
    Field field{.name = "ssm",
                .dtype = recurrent.ssm_dtype,
                .axes = {*heads, {"row", recurrent.rows}, {"column", recurrent.columns}}};
    KVHAUL_RETURN_IF_ERROR(ValidateShape(field));
    Axis& outer = field.axes[options_.transpose_ssm ? 2 : 1];
    Axis& inner = field.axes[options_.transpose_ssm ? 1 : 2];
    inner.stride = SizeOf(field.dtype);
    outer.stride = inner.stride * inner.size;
    field.axes[0].stride = outer.stride * outer.size;
    PlaceState(field, layers, 0, RowBytes(field));
    state_buffers_ += layers.size();
    group.fields.push_back(std::move(field));
    return absl::OkStatus();
  }

  void PlaceState(Field& field, const std::vector<int>& layers, int64_t offset,
                  int64_t slot_bytes) const {
    field.page_stride = field.slot_stride = slot_bytes;
    for (int i = 0; i < std::ssize(layers); ++i) {
      field.planes.push_back({.layer = layers[i], .buffer = state_buffers_ + i, .offset = offset});
    }
  }

  const Model& model_;
  const LayoutOptions& options_;
  const Sharding& sharding_;
  int kv_buffers_ = 0;
  int state_buffers_ = 0;
};

absl::Status CheckOptions(const Model& model, const LayoutOptions& options) {
  for (const auto* scales : {&options.key_scales, &options.value_scales}) {
    if (!scales->empty() && std::ssize(*scales) != model.layers) {
      return Invalid("there are ", scales->size(), " FP8 scales for ", model.layers, " layers");
    }
  }
  for (const auto& [name, unused] : options.groups) {
    if (std::ranges::find(model.attention, name, &Model::Attention::name) ==
        model.attention.end()) {
      return Invalid("the model has no attention group ", Quoted(name));
    }
  }
  return FindFormat(options.format).status();
}

absl::StatusOr<Layout> BuildLayout(const Model& model, const LayoutOptions& options) {
  KVHAUL_ASSIGN_OR_RETURN(const Sharding sharding, Sharding::Of(model.layers, options));
  KVHAUL_RETURN_IF_ERROR(CheckOptions(model, options));
  Layout layout{.model = model.name, .layers = model.layers, .last_stage = sharding.last_stage()};
  const auto add = [&](const std::string& name, absl::StatusOr<Group> group) {
    if (!group.ok()) return Within(group.status(), "group ", Quoted(name));
    layout.groups.push_back(*std::move(group));
    return absl::OkStatus();
  };
  LayoutBuilder builder(model, options, sharding);
  for (const Model::Attention& attention : model.attention) {
    KVHAUL_RETURN_IF_ERROR(add(attention.name, builder.AttentionGroup(attention)));
  }
  for (const Model::Recurrent& recurrent : model.recurrent) {
    KVHAUL_RETURN_IF_ERROR(add(recurrent.name, builder.StateGroup(recurrent)));
  }
  KVHAUL_RETURN_IF_ERROR(ValidateLayout(layout));
  return layout;
}

}  // namespace
}  // namespace engine

Result<Layout> Layout::ForModel(const Model& model, const LayoutOptions& options) {
  return engine::ToPublic(engine::BuildLayout(model, options));
}

}  // namespace kvhaul
