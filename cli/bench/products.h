#ifndef KVHAUL_CLI_BENCH_PRODUCTS_H_
#define KVHAUL_CLI_BENCH_PRODUCTS_H_

#include <cstdint>

#include "cli/bench/cuda_handles.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// The model of --alongside: decode-shaped matrix products on the current GPU, on their own stream.
class Products {
 public:
  static Result<Products> Create();

  // Sets the amount of work to what takes about this long on an idle GPU.
  Status SizeTo(double seconds);
  // Does that work, and gives the GPU's time for it in seconds.
  Result<double> Run();

 private:
  Status QueueStep();

  DeviceMemory input_;
  DeviceMemory weights_;
  DeviceMemory output_;
  OwnedStream stream_;
  int64_t steps_ = 1;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_PRODUCTS_H_
