#ifndef KVHAUL_CLI_BENCH_MEDIAN_H_
#define KVHAUL_CLI_BENCH_MEDIAN_H_

#include <algorithm>
#include <vector>

namespace kvhaul::cli {

// By nearest rank; 0 without any values.
template <typename T>
T Median(std::vector<T> values) {
  if (values.empty()) return {};
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_MEDIAN_H_
