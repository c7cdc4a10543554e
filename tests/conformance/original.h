#ifndef KVHAUL_TESTS_CONFORMANCE_ORIGINAL_H_
#define KVHAUL_TESTS_CONFORMANCE_ORIGINAL_H_

#include <dlfcn.h>

namespace kvhaul::test {

// A library's function that this program stands in front of.
template <typename Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace kvhaul::test

#define KVHAUL_ORIGINAL(function) ::kvhaul::test::Original<decltype(function)>(#function)

#endif  // KVHAUL_TESTS_CONFORMANCE_ORIGINAL_H_
