#include "engine/layout/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engine/layout/sizes.h"
#include "engine/status.h"

namespace kvhaul {
namespace engine {
namespace {

using Json = nlohmann::ordered_json;

std::string_view KindOf(const Group& group) {
  if (group.state) return "state";
  return group.window == 0 ? "attention" : "window";
}

std::set<int> LayersOf(const Group& group) {
  std::set<int> layers;
  for (const Field& field : group.fields) {
    for (const Plane& plane : field.planes) layers.insert(plane.layer);
  }
  return layers;
}

// As in "0-3,7".
std::string Runs(const std::set<int>& layers) {
  std::string text;
  for (const int layer : layers) {
    if (!layers.contains(layer - 1)) {
      absl::StrAppend(&text, text.empty() ? "" : ",", layer);
    } else if (!layers.contains(layer + 1)) {
      absl::StrAppend(&text, "-", layer);
    }
  }
  return text.empty() ? "none" : text;
}

// The dimensions of one layer of a field, in the order in which they lie in memory.
std::vector<Axis> Dimensions(const Group& group, const Field& field) {
  std::vector<Axis> axes = {
      {group.state ? "slot" : "page", group.pages, 0, group.pages, field.page_stride}};
  if (!group.state)
    axes.push_back({"slot", group.page_size, 0, group.page_size, field.slot_stride});
  axes.insert(axes.end(), field.axes.begin(), field.axes.end());
  std::ranges::stable_sort(axes, std::greater(), &Axis::stride);
  return axes;
}

std::string FieldLine(const Group& group, const Field& field) {
  const std::string shape =
      absl::StrJoin(Dimensions(group, field), ", ", [](std::string* out, const Axis& axis) {
        absl::StrAppend(out, axis.name, " ");
        if (axis.size == axis.total) return absl::StrAppend(out, axis.size);
        absl::StrAppend(out, axis.begin, ":", axis.begin + axis.size, " of ", axis.total);
      });
  return absl::StrFormat("    %-12s %-8s %d x [%s]\n", field.name, NameOf(field.dtype),
                         field.planes.size(), shape);
}

std::string GroupLine(const Group& group) {
  std::string text = absl::StrCat("  ", group.name, ": ", KindOf(group));
  if (group.window != 0) absl::StrAppend(&text, " of ", group.window);
  if (!group.format.empty()) absl::StrAppend(&text, ", ", group.format);
  absl::StrAppend(&text, ", ", group.pages,
                  group.state ? " slots" : absl::StrCat(" pages of ", group.page_size));
  if (group.tokens_per_slot > 1)
    absl::StrAppend(&text, ", ", group.tokens_per_slot, " tokens a slot");
  if (group.shard.ranks > 1) {
    absl::StrAppend(&text, ", token shard ", group.shard.rank, " of ", group.shard.ranks);
  }
  return absl::StrCat(text, ", layers ", Runs(LayersOf(group)));
}

Json FieldJson(const Group& group, const Field& field) {
  Json shape = Json::array();
  for (const Axis& axis : field.axes) shape.push_back(axis.size);
  Json dimensions = Json::array();
  for (const Axis& axis : Dimensions(group, field)) {
    dimensions.push_back({{"name", axis.name},
                          {"size", axis.size},
                          {"begin", axis.begin},
                          {"total", axis.total},
                          {"stride", axis.stride}});
  }
  return {{"name", field.name},
          {"type", NameOf(field.dtype)},
          {"shape", shape},
          {"row_bytes", RowBytes(field)},
          {"dimensions", dimensions}};
}

Json GroupJson(const Group& group) {
  Json fields = Json::array();
  for (const Field& field : group.fields) fields.push_back(FieldJson(group, field));
  return {{"name", group.name},
          {"kind", KindOf(group)},
          {"format", group.format},
          {"layers", LayersOf(group)},
          {"pages", group.pages},
          {"page_size", group.page_size},
          {"tokens_per_slot", group.tokens_per_slot},
          {"window", group.window},
          {"slot_bytes", SlotBytes(group)},
          {"fields", fields}};
}

}  // namespace

std::string_view NameOf(Memory memory) {
  if (memory == Memory::kDevice) return "cuda";
  return memory == Memory::kPinned ? "pinned" : "host";
}

std::string TextReport(const Layout& layout, const PoolFacts* pool) {
  std::string text = pool == nullptr ? "" : absl::StrCat("pool ", Quoted(pool->name), ", ");
  absl::StrAppendFormat(&text, "model %s, %d layers: %d B a token, %d B of state, %d B in all\n",
                        Quoted(layout.model), layout.layers, layout.BytesPerToken(),
                        layout.StateBytes(), layout.PoolBytes());
  for (size_t i = 0; i < layout.groups.size(); ++i) {
    const Group& group = layout.groups[i];
    text += GroupLine(group);
    if (pool != nullptr) absl::StrAppend(&text, ", in ", NameOf(pool->memory[i]), " memory");
    text += '\n';
    for (const Field& field : group.fields) text += FieldLine(group, field);
  }
  return text;
}

std::string JsonReport(const Layout& layout, const PoolFacts* pool) {
  Json report = {{"model", layout.model},
                 {"layers", layout.layers},
                 {"bytes_per_token", layout.BytesPerToken()},
                 {"state_bytes", layout.StateBytes()},
                 {"pool_bytes", layout.PoolBytes()}};
  if (pool != nullptr) report["name"] = pool->name;
  for (size_t i = 0; i < layout.groups.size(); ++i) {
    Json group = GroupJson(layout.groups[i]);
    if (pool != nullptr) group["memory"] = NameOf(pool->memory[i]);
    report["groups"].push_back(std::move(group));
  }
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace engine

std::string Layout::ToString() const { return engine::TextReport(*this, nullptr); }
std::string Layout::ToJson() const { return engine::JsonReport(*this, nullptr); }

}  // namespace kvhaul
