#ifndef KVHAUL_PYTHON_NATIVE_POLLED_H_
#define KVHAUL_PYTHON_NATIVE_POLLED_H_

#include "python/native/calls.h"
#include "python/native/records.h"

namespace kvhaul::python {

// A class whose Poll becomes `done` and `error`.
template <typename T>
nb::class_<T> BindPolled(nb::module_& module, const char* name, const char* doc) {
  using ErrorHint = KVHAUL_HINT("kvhaul.Error | None");
  return nb::class_<T>(module, name, doc)
      .def_prop_ro("done", [](const T& self) { return self.Poll().has_value(); })
      .def_prop_ro(
          "error",
          [](const T& self) {
            const Status result = self.Poll().value_or(Status());
            return ErrorHint(result.ok() ? nb::none() : ExceptionOf(result));
          },
          "Why it failed. None while it runs, and after success.");
}

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_POLLED_H_
