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
  ProgressBar(int64_t total, bool visible, const char* unit)
      : total_(total), visible_(visible), unit_(unit) {}
  ~ProgressBar() {
    if (visible_) std::cerr << "\r\033[K";
  }

  void Show(int64_t done) const {
    if (!visible_) return;
    std::cerr << absl::StrFormat("\r[%-*s] %d of %d %s", kWidth,
                                 std::string(done * kWidth / total_, '#'), done, total_, unit_);
  }

 private:
  static constexpr int kWidth = 40;

  int64_t total_;
  bool visible_;
  const char* unit_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_PROGRESS_BAR_H_
