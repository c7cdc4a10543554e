// What `kvhaul bench copy` measures.

#ifndef KVHAUL_CLI_COPY_CASES_H_
#define KVHAUL_CLI_COPY_CASES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/model.h"
#include "kvhaul/pool.h"

namespace kvhaul::cli {

struct Direction {
  bool on_gpu() const { return from != Memory::kHost; }

  std::string_view name;
  Memory from = Memory::kHost;
  Memory to = Memory::kHost;
};

struct CopyCase {
  enum class Call : uint8_t { kCopy, kBackup, kReload };  // The last two are a Mirror's.

  struct End {
    std::string_view format = "layer-first";
    bool shuffled = true;
  };

  bool state() const { return !model.recurrent.empty(); }

  std::string name;
  Model model;
  int64_t row_bytes = 0;
  int page_size = 1;
  Direction direction;
  End from;
  End to;
  int blocks = 0;  // The quota, or 0 for the default.
  Call call = Call::kCopy;
};

// Neighbours share their pools where they can.
std::vector<CopyCase> CopyCases(bool with_gpu);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_COPY_CASES_H_
