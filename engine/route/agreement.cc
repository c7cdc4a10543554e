#include "engine/route/agreement.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

template <typename T>
absl::Status Same(std::string_view what, const T& source, const T& destination) {
  if (source == destination) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(what, " is ", source, " at the source but ",
                                                    destination, " at the destination"));
}

// Sorted by name, since the order of axes is a matter of format.
std::string UnshardedShape(const Field& field) {
  std::vector<std::string> axes;
  axes.reserve(field.axes.size());
  for (const Axis& axis : field.axes) axes.push_back(absl::StrCat(axis.name, " ", axis.total));
  std::ranges::sort(axes);
  return absl::StrCat("[", absl::StrJoin(axes, ", "), "]");
}

absl::Status CheckField(const Field& source, const Field& destination) {
  KVHAUL_RETURN_IF_ERROR(Same("the type", NameOf(source.dtype), NameOf(destination.dtype)));
  KVHAUL_RETURN_IF_ERROR(Same("the shape", UnshardedShape(source), UnshardedShape(destination)));
  for (const Plane& plane : destination.planes) {
    const Plane* other = FindPlane(source, plane.layer);
    if (other == nullptr || other->scale == plane.scale) continue;
    return Same(absl::StrCat("the FP8 scale of layer ", plane.layer),
                absl::StrFormat("%.9g", other->scale), absl::StrFormat("%.9g", plane.scale));
  }
  return absl::OkStatus();
}

absl::Status CheckGroup(const Group& source, const Group& destination) {
  const auto kind = [](const Group& group) {
    return std::string_view(group.state ? "state" : "attention");
  };
  KVHAUL_RETURN_IF_ERROR(Same("the kind", kind(source), kind(destination)));
  KVHAUL_RETURN_IF_ERROR(Same("the window", source.window, destination.window));
  KVHAUL_RETURN_IF_ERROR(
      Same("tokens_per_slot", source.tokens_per_slot, destination.tokens_per_slot));
  for (const Field& field : destination.fields) {
    const Field* other = Find(source.fields, field.name);
    if (other == nullptr) continue;
    KVHAUL_RETURN_IF_ERROR(Within(CheckField(*other, field), "field ", Quoted(field.name)));
  }
  return absl::OkStatus();
}

std::vector<bool> HeldLayers(const Layout& layout) {
  std::vector<bool> held(layout.layers);
  for (const Group& group : layout.groups) {
    for (const Field& field : group.fields) {
      for (const Plane& plane : field.planes) held[plane.layer] = true;
    }
  }
  return held;
}

// Dropping part of a layer, such as its scales, would leave the rest meaningless.
absl::Status CheckNothingIsDropped(const Layout& source, const Layout& destination) {
  const std::vector<bool> held = HeldLayers(destination);
  for (const Group& group : source.groups) {
    const Group* own_group = Find(destination.groups, group.name);
    for (const Field& field : group.fields) {
      const Field* own = own_group == nullptr ? nullptr : Find(own_group->fields, field.name);
      for (const Plane& plane : field.planes) {
        if (!held[plane.layer] || (own != nullptr && FindPlane(*own, plane.layer) != nullptr)) {
          continue;
        }
        return absl::FailedPreconditionError(
            absl::StrCat("group ", Quoted(group.name), ": field ", Quoted(field.name), ": layer ",
                         plane.layer, " has it at the source but not at the destination"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

const Plane* FindPlane(const Field& field, int layer) {
  const auto found = std::ranges::lower_bound(field.planes, layer, {}, &Plane::layer);
  return found == field.planes.end() || found->layer != layer ? nullptr : &*found;
}

absl::Status CheckAgreement(const Layout& source, const Layout& destination) {
  KVHAUL_RETURN_IF_ERROR(Same("the model", Quoted(source.model), Quoted(destination.model)));
  KVHAUL_RETURN_IF_ERROR(Same("the number of layers", source.layers, destination.layers));
  for (const Group& group : destination.groups) {
    const Group* other = Find(source.groups, group.name);
    if (other == nullptr) continue;
    KVHAUL_RETURN_IF_ERROR(Within(CheckGroup(*other, group), "group ", Quoted(group.name)));
  }
  return CheckNothingIsDropped(source, destination);
}

}  // namespace kvhaul::engine
