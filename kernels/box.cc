#include "kernels/box.h"

namespace kvhaul::kernels {

Box Box::Planes(int64_t first, int64_t count) const {
  Box part = *this;
  part.planes = count;
  for (Side* side : {&part.src, &part.dst}) {
    if (side->planes != nullptr) {
      side->planes += first;
    } else {
      side->base += first * side->plane_stride;
    }
  }
  return part;
}

Box Box::Rows(int64_t first, int64_t count) const {
  Box part = *this;
  part.rows = count;
  part.src.first_row += first;
  part.dst.first_row += first;
  return part;
}

Side Box::Dense(uintptr_t base) const {
  Side side{.base = base};
  int64_t stride = run_bytes;
  for (int d = kMaxDims - 1; d >= 0; --d) {
    side.strides[d] = stride;
    stride *= dims[d];
  }
  side.row_stride = stride;
  side.plane_stride = stride * rows;
  return side;
}

Box Box::Coalesced() const {
  Box box = *this;
  for (int pass = 0; pass < kMaxDims; ++pass) {
    for (int d = 0; d < kMaxDims; ++d) {
      const bool continues_run =
          box.src.strides[d] == box.run_bytes && box.dst.strides[d] == box.run_bytes;
      if (!continues_run && box.dims[d] > 1) continue;
      box.run_bytes *= box.dims[d];
      box.dims[d] = 1;
      box.src.strides[d] = box.dst.strides[d] = 0;
    }
  }
  return box;
}

}  // namespace kvhaul::kernels
