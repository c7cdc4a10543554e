#include "python/native/calls.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace kvhaul::python {

GilRelease::~GilRelease() {
  try {
    // Before 3.14, Python ends the thread here by unwinding, which no destructor may pass on.
    PyEval_RestoreThread(thread_);
  } catch (...) {
    while (true) pause();
  }
}

nb::object Imported(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

nb::object ExceptionOf(const Status& error) {
  return Imported("kvhaul._errors", "error_of")(error.code(), error.message());
}

void Raise(const Status& error) {
  const nb::object exception = ExceptionOf(error);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void RaiseInvalid(const std::string& message) { Raise({Code::kInvalidArgument, message}); }

std::chrono::milliseconds FromSeconds(double seconds) {
  constexpr double kCentury = 100 * 365 * 86400.0;  // Stands in for infinity.
  if (std::isnan(seconds)) RaiseInvalid("a time in seconds is NaN");
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(std::clamp(seconds, -kCentury, kCentury)));
}

}  // namespace kvhaul::python
