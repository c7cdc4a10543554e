#include "python/native/records.h"

namespace kvhaul::python {

Dataclass::Dataclass(const char* name, const char* members)
    : type(Imported("kvhaul", name).release()) {
  for (const nb::handle member : nb::str(members).attr("split")(", "))
    this->members.push_back(Imported("sys", "intern")(member).release());
}

void RaiseWrongValue(nb::handle name, nb::handle value) {
  const nb::object shortened = Imported("reprlib", "repr")(value);
  throw nb::type_error(nb::str("{} is not a valid value for {}").format(shortened, name).c_str());
}

nb::list ItemsOf(nb::handle name, nb::handle items) {
  // Stepping through a tensor would make a tensor of each item.
  const nb::object sequence =
      nb::hasattr(items, "tolist") ? items.attr("tolist")() : nb::borrow(items);
  if (!nb::isinstance<nb::sequence>(sequence)) RaiseWrongValue(name, items);
  return nb::list(sequence);
}

}  // namespace kvhaul::python
