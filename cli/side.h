#ifndef KVHAUL_CLI_SIDE_H_
#define KVHAUL_CLI_SIDE_H_

#include <optional>
#include <string>
#include <string_view>

#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// How one instance is sharded and stores its cache: the value of --prefill or --decode.
struct Side {
  // Reads "tp=4,page=64,format=vllm-hnd". Whether that suits a model is for the SDK to say.
  static Result<Side> Parse(std::string_view text);

  int ranks() const { return tp * pp; }
  // All that decides the layouts, which `memory` does not.
  std::string ToString() const;

  int tp = 1;
  int pp = 1;
  int cp = 1;
  int interleave = 1;
  int page = 16;
  std::string format = "layer-first";
  std::optional<Memory> memory;

  bool operator==(const Side&) const = default;
};

// The value of the key `memory`.
std::string_view MemoryName(Memory memory);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_SIDE_H_
