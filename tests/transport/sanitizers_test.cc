#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

namespace kvhaul::testing {
namespace {

// As UCX's probe of a peer does, from a module that finds the function at run time.
TEST(Sanitizers, OutliveAReadThatOverwritesItsOwnIovec) {
  auto* read =
      reinterpret_cast<decltype(process_vm_readv)*>(dlsym(RTLD_DEFAULT, "process_vm_readv"));
  iovec junk{};
  std::memset(&junk, 0x41, sizeof(junk));
  const iovec from = {&junk, sizeof(junk)};
  iovec to = {&to, sizeof(to)};
  ASSERT_EQ(read(getpid(), &to, 1, &from, 1, 0), ssize_t{sizeof(junk)});
  EXPECT_EQ(to.iov_base, junk.iov_base);
}

}  // namespace
}  // namespace kvhaul::testing
