#include "gmock/gmock.h"
#include "tests/conformance/child.h"

int main(int argc, char** argv) {
  if (kvhaul::test::Process::Init(argc, argv)) {
    kvhaul::test::ServeAsChild();
    return 0;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
