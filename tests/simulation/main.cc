#include "absl/flags/parse.h"
#include "absl/log/globals.h"
#include "gtest/gtest.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // Lost links are the point here.
  return RUN_ALL_TESTS();
}
