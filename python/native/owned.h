#ifndef KVHAUL_PYTHON_NATIVE_OWNED_H_
#define KVHAUL_PYTHON_NATIVE_OWNED_H_

#include <memory>
#include <string>

#include "kvhaul/pool.h"
#include "python/native/calls.h"

namespace kvhaul::python {

// An SDK object that Python holds. Whatever needs it holds a share, and so does a call that has
// let go of the GIL. Shares are taken and dropped only under the GIL.
template <typename T>
class Owned {
 public:
  // `needs` stays alive until the object has been destroyed.
  Owned(std::remove_const_t<T> object, nb::object needs)
      : object_(new T(std::move(object)), [needs = std::move(needs)](T* own) {
          const GilRelease unlocked;  // Destructors wait for peers and streams.
          delete own;
        }) {}
  explicit Owned(std::remove_const_t<T> object) : Owned(std::move(object), {}) {}
  explicit Owned(std::shared_ptr<T> share) : object_(std::move(share)) {}

  std::shared_ptr<T> Share() const {
    if (object_ == nullptr) RaiseInvalid(Name() + " is closed");
    return object_;
  }
  std::shared_ptr<T> operator->() const { return Share(); }
  // A share as a Python object.
  nb::object Need() const { return nb::cast(Owned(Share())); }
  template <typename Member>
  Owned<const Member> Part(const Member& member) const {
    return Owned<const Member>(std::shared_ptr<const Member>(Share(), &member));
  }

  void Close() {
    if (object_.use_count() > 1) {
      Raise({Code::kFailedPrecondition,
             Name() + " is in use: by an array over its memory, an object that was made from it, "
                      "or another thread"});
    }
    object_.reset();
  }

  static nb::class_<Owned> BindClosable(nb::module_& module, const char* name, const char* doc) {
    const std::string enter = std::string("def __enter__(self) -> ") + name;
    return nb::class_<Owned>(module, name, doc)
        .def("close", &Owned::Close, "Destroys it now, rather than with its last reference.")
        .def(
            "__enter__", [](nb::handle self) { return self; }, nb::sig(enter.c_str()))
        .def(
            "__exit__",
            [](Owned& self, const nb::args& exception) {
              // A refusal must not hide the exception that ended the block.
              const bool failed = !exception.empty() && !exception[0].is_none();
              if (!failed || self.object_.use_count() == 1) self.Close();
            },
            nb::sig("def __exit__(self, *exception: object) -> None"));
  }

 private:
  static std::string Name() {
    return "the " + nb::cast<std::string>(nb::type<Owned>().attr("__name__"));
  }

  std::shared_ptr<T> object_;
};

using OwnedPool = Owned<const Pool>;

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_OWNED_H_
