// In place of nanobind's caster for std::string. Keys and messages may come from a C++ peer and be
// no UTF-8, so their stray bytes are escaped as in os.fsdecode.

#ifndef KVHAUL_PYTHON_NATIVE_TEXT_H_
#define KVHAUL_PYTHON_NATIVE_TEXT_H_

#include <nanobind/nanobind.h>

#include <string>

template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle text, uint8_t, cleanup_list*) noexcept {
    const auto encoded =
        steal<bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(encoded.c_str(), encoded.size());
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape");
  }
};

#endif  // KVHAUL_PYTHON_NATIVE_TEXT_H_
