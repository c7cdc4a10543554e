#include <unistd.h>

#include <cstdlib>
#include <string>

#include "gmock/gmock.h"
#include "tests/conformance/prefill_child.h"

int main(int argc, char** argv) {
  // NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
  setenv("NCCL_HOSTID", ("kvhaul-" + std::to_string(getpid())).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  if (argc == 2 && argv[1] == kvhaul::test::kPrefillFlag) {
    kvhaul::test::ServeAsPrefill();
    return 0;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
