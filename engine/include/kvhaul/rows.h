// Writing and reading one layer's rows as numbers, in whatever encoding the layout gives the field.
//
// A call that touches device memory is queued on its stream, and can be captured in a CUDA graph.
// Host memory must then be pinned. Any other call is done on return. An error changes nothing.

#ifndef KVHAUL_ROWS_H_
#define KVHAUL_ROWS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/copy.h"
#include "kvhaul/status.h"

namespace kvhaul {

// The caller's matrix, outside the pool, with a row for each slot. A row runs head by head.
// Values of the field's own type move as they are. kBf16, kFp16 and kFp32 are converted.
template <typename Void>
struct BasicValues {
  Void* data = nullptr;
  DType dtype = DType::kBf16;
  int64_t width = 0;   // Elements in a row.
  int64_t stride = 0;  // Bytes from one row to the next. 0 if they follow one another.
};
using Values = BasicValues<void>;
using ConstValues = BasicValues<const void>;

struct RowOptions {
  Stream stream = nullptr;
  std::string group;           // Needed only if several groups have the field in that layer.
  int32_t* skipped = nullptr;  // As in CopyOptions: required with `slots` on the GPU.
};

// `parts` is one matrix, or two that make a row side by side: MLA's latent and rotary part, or
// quantised values and their scales. `layer` is a global id. docs/rows.md gives the encodings.
// A write may name a slot twice, as padding does; what that slot then holds is unspecified.
Status WriteRows(const Pool& pool, std::string_view field, int layer, const Indices& slots,
                 const std::vector<ConstValues>& parts, const RowOptions& options = {});
Status ReadRows(const Pool& pool, std::string_view field, int layer, const Indices& slots,
                const std::vector<Values>& parts, const RowOptions& options = {});

}  // namespace kvhaul

#endif  // KVHAUL_ROWS_H_
