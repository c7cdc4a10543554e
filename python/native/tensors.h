// Tensors by DLPack, and CUDA streams.

#ifndef KVHAUL_PYTHON_NATIVE_TENSORS_H_
#define KVHAUL_PYTHON_NATIVE_TENSORS_H_

#include <nanobind/ndarray.h>

#include <optional>
#include <span>
#include <vector>

#include "python/native/records.h"

namespace kvhaul::python {

using TensorHint = KVHAUL_HINT("kvhaul._types.Tensor");
using TensorsHint = KVHAUL_HINT("collections.abc.Sequence[kvhaul._types.Tensor]");
using MemoryHint = KVHAUL_HINT("collections.abc.Sequence[kvhaul._types.Tensor] | kvhaul.Buffers");
using IdsHint = KVHAUL_HINT("kvhaul._types.Ids");
using StreamHint = KVHAUL_HINT("kvhaul._types.Stream");

// None is PyTorch's current stream, if it has one.
Stream StreamOf(nb::handle stream);
// The same, unless the pool is plain host memory. No kernel touches that, and waiting for a stream
// would open a CUDA context.
std::optional<Stream> StreamToFollow(bool plain_memory, nb::handle stream);

// Keeps a tensor's memory alive.
class Tensor {
 public:
  Tensor(nb::handle tensor, const std::string& name, bool writable);

  void* data() const { return const_cast<void*>(array_.data()); }
  int64_t size() const { return array_.size(); }
  int64_t item_size() const { return (array_.dtype().bits * array_.dtype().lanes + 7) / 8; }
  std::vector<int64_t> shape() const;
  std::vector<int64_t> strides() const;  // In bytes.
  bool is_float() const;
  std::optional<DType> dtype() const;
  bool IsContiguousFrom(size_t dimension) const;

  template <typename Integer>
  std::span<Integer> AsTable() const {
    if (array_.dtype() != nb::dtype<std::remove_const_t<Integer>>() || array_.ndim() > 1 ||
        !IsContiguousFrom(0)) {
      RaiseInvalid(name_ + " must be a contiguous vector of " +
                   (std::is_signed_v<Integer> ? "int" : "uint") +
                   std::to_string(8 * sizeof(Integer)));
    }
    return {static_cast<Integer*>(data()), array_.size()};
  }

 private:
  std::string name_;
  nb::ndarray<nb::ro> array_;
};

// Integers that lie in a tensor, on the host or the GPU, or are copied from a sequence.
template <typename Integer>
class Table {
 public:
  Table(nb::handle from, const char* name) {
    if (nb::hasattr(from, "__dlpack__")) {
      span_ = tensor_.emplace(from, name, /*writable=*/false).template AsTable<const Integer>();
    } else if (!from.is_none()) {
      span_ = copy_ = Load<std::vector<Integer>>(name, from);
    }
  }
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  std::span<const Integer> span() const { return span_; }

 private:
  std::optional<Tensor> tensor_;
  std::vector<Integer> copy_;
  std::span<const Integer> span_;
};

// A layout with the strides of the caller's tensors, and their descriptors.
struct LaidOver {
  LaidOver(const Layout& contiguous, nb::handle kv, nb::handle state);

  Layout layout;
  Buffers kv;
  Buffers state;
  nb::object tensors;
};

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_TENSORS_H_
