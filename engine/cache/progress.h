#ifndef KVHAUL_ENGINE_CACHE_PROGRESS_H_
#define KVHAUL_ENGINE_CACHE_PROGRESS_H_

#include <map>
#include <optional>

#include "kvhaul/mirror.h"
#include "transport/memory/cuda.h"

namespace kvhaul {

struct Progress::Impl {
  // Marks the end of what is queued for the layers from `first_layer` up to the next mark.
  absl::Status Mark(int first_layer, Stream stream);
  // Makes a stream wait for a layer and all before it.
  absl::Status Hold(int layer, Stream stream) const;

  int layers = 0;
  std::optional<int> gpu;
  std::map<int, transport::CudaEvent> marks;  // None if the CPU made the copy.
};

}  // namespace kvhaul

#endif  // KVHAUL_ENGINE_CACHE_PROGRESS_H_
