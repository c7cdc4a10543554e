#ifndef KVHAUL_CLI_BENCH_PROGRESS_BAR_H_
#define KVHAUL_CLI_BENCH_PROGRESS_BAR_H_

#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"

namespace kvhaul::cli {

// A line on standard error that is redrawn in place, and erased at the end.
class ProgressBar {
 public:
  ProgressBar(int64_t requests, bool visible) : requests_(requests), visible_(visible) {}
  ~ProgressBar() {
    if (visible_) std::cerr << "\r\033[K";
  }

  void Show(int64_t done) const {
    if (!visible_) return;
    std::cerr << absl::StrFormat("\r[%-*s] %d of %d requests", kWidth,
                                 std::string(done * kWidth / requests_, '#'), done, requests_);
  }

 private:
  static constexpr int kWidth = 40;

  int64_t requests_;
  bool visible_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_PROGRESS_BAR_H_
