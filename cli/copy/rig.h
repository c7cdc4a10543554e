#ifndef KVHAUL_CLI_COPY_RIG_H_
#define KVHAUL_CLI_COPY_RIG_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "cli/bench/cuda_handles.h"
#include "cli/copy/cases.h"
#include "cli/copy/timing.h"
#include "kvhaul/pool.h"

namespace kvhaul::cli {

struct CopyResult {
  int64_t bytes = 0;  // Of one copy.
  Timing copy;
  Timing ceiling;
  int64_t mismatched_bytes = 0;
};

// Runs cases one after another, and keeps the memory that the next may use again.
class CopyRig {
 public:
  // No pool is larger.
  static constexpr int64_t kBlockBytes = 288 << 20;

  Result<CopyResult> Run(const CopyCase& copy);

 private:
  // The memory of the source, or of the destination.
  struct End {
    std::optional<Pool> pool;
    std::map<Memory, Pool> blocks;
  };

  Result<CopyResult> RunCopy(const CopyCase& copy, std::span<const int64_t> lengths);
  Result<CopyResult> RunMirror(const CopyCase& copy, std::span<const int64_t> lengths);
  static Status Provide(End& end, const Layout& layout, Memory memory);
  // Contiguous memory: for the ceiling and then, if pinned, for the shadow of a device pool.
  static Result<std::span<uint8_t>> Block(End& end, Memory memory);
  static Result<std::span<uint8_t>> Shadow(End& end);
  Result<Timing> Time(const Direction& direction, Work work);
  Result<Timing> TimeCeiling(const Direction& direction, int64_t bytes, int requests);

  End from_;
  End to_;
  OwnedStream stream_;
  int64_t next_request_ = 0;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_COPY_RIG_H_
