// What every binding needs: exceptions, the GIL, waits that Ctrl-C ends, and durations.

#ifndef KVHAUL_PYTHON_NATIVE_CALLS_H_
#define KVHAUL_PYTHON_NATIVE_CALLS_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <future>
#include <thread>

#include "kvhaul/status.h"
#include "python/native/text.h"

namespace kvhaul::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

inline constexpr std::chrono::milliseconds kSignalInterval(20);

// An attribute of a module that is written in Python.
nb::object Imported(const char* module, const char* name);

nb::object ExceptionOf(const Status& error);
[[noreturn]] void Raise(const Status& error);
[[noreturn]] void RaiseInvalid(const std::string& message);

inline void Unwrap(const Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Unwrap(Result<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

// Unlike nanobind's, it does not abort in a daemon thread that wakes while Python is exiting.
class GilRelease {
 public:
  GilRelease() : thread_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* thread_;
};

// Makes a call without the GIL, and raises its error.
auto Unlocked(auto call) {
  return Unwrap([&] {
    const GilRelease unlocked;
    return call();
  }());
}

// Repeats a short wait without the GIL until it returns true, and runs signal handlers in between.
void WaitUntil(auto wait) {
  while (!Unlocked([&] { return Result<bool>(wait()); })) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

// For a call that has no time limit. Ctrl-C leaves it behind, so it must own all that it uses.
auto Interruptible(auto call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  WaitUntil([&] { return result.wait_for(kSignalInterval) == std::future_status::ready; });
  return Unwrap(result.get());
}

std::chrono::milliseconds FromSeconds(double seconds);
inline double ToSeconds(std::chrono::duration<double> time) { return time.count(); }

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_CALLS_H_
