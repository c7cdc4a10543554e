#include "python/native/tensors.h"

#include "python/native/module.h"

namespace kvhaul::python {
namespace {

using enum nb::dlpack::dtype_code;

struct KnownType {
  int bytes;
  nb::dlpack::dtype_code code;
  DType dtype;
};

constexpr KnownType kKnownTypes[] = {{1, UInt, DType::kUint8},
                                     {1, Float4_E2M1FN, DType::kFp4x2},
                                     {1, Float8_E4M3FN, DType::kFp8E4m3},
                                     {1, Float8_E5M2, DType::kFp8E5m2},
                                     {2, Float, DType::kFp16},
                                     {2, Bfloat, DType::kBf16},
                                     {4, Float, DType::kFp32}};

}  // namespace

Stream StreamOf(nb::handle stream) {
  return Load<Stream>("stream", Imported("kvhaul._streams", "address_of")(stream));
}

std::optional<Stream> StreamToFollow(bool plain_memory, nb::handle stream) {
  if (plain_memory && stream.is_none()) return std::nullopt;
  return StreamOf(stream);
}

Tensor::Tensor(nb::handle tensor, const std::string& name, bool writable) : name_(name) {
  nb::ndarray<> mutable_array;
  if (tensor.is_none() || !(writable ? nb::try_cast(tensor, mutable_array, /*convert=*/false)
                                     : nb::try_cast(tensor, array_, /*convert=*/false))) {
    RaiseInvalid(name + " is not a " + (writable ? "writable " : "") +
                 "tensor that DLPack can share, but a " + nb::inst_name(tensor).c_str());
  }
  if (writable) array_ = nb::ndarray<nb::ro>(mutable_array);
}

std::vector<int64_t> Tensor::shape() const {
  return {array_.shape_ptr(), array_.shape_ptr() + array_.ndim()};
}

std::vector<int64_t> Tensor::strides() const {
  std::vector<int64_t> strides(array_.ndim());
  for (size_t i = 0; i < strides.size(); ++i) strides[i] = array_.stride(i) * item_size();
  return strides;
}

bool Tensor::is_float() const {
  const auto code = static_cast<nb::dlpack::dtype_code>(array_.dtype().code);
  return code != Int && code != UInt;
}

std::optional<DType> Tensor::dtype() const {
  for (const auto& [bytes, code, dtype] : kKnownTypes) {
    if (array_.dtype().code == static_cast<uint8_t>(code) && item_size() == bytes) return dtype;
  }
  return std::nullopt;
}

bool Tensor::IsContiguousFrom(size_t dimension) const {
  int64_t step = 1;
  for (size_t i = array_.ndim(); i > dimension && size() != 0; step *= array_.shape(--i)) {
    if (array_.shape(i - 1) > 1 && array_.stride(i - 1) != step) return false;
  }
  return true;
}

LaidOver::LaidOver(const Layout& contiguous, nb::handle kv, nb::handle state) {
  Unwrap(contiguous.Validate());
  const nb::object real = Store(contiguous);
  const nb::object parts = Imported("kvhaul._strides", "lay_over")(real, kv, state);
  layout = Load<Layout>("layout", real);
  this->kv = Load<Buffers>("kv", parts[0]);
  this->state = Load<Buffers>("state", parts[1]);
  tensors = parts[2];
}

void BindTensors(nb::module_& module) {
  nb::class_<Tensor>(module, "TensorView")
      .def(nb::init<nb::handle, const std::string&, bool>(), "tensor"_a.none(), "name"_a,
           "writable"_a)
      .def_prop_ro("address", [](const Tensor& t) { return reinterpret_cast<uintptr_t>(t.data()); })
      .def_prop_ro("item_size", &Tensor::item_size)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("strides", &Tensor::strides)
      .def_prop_ro("is_float", &Tensor::is_float)
      .def_prop_ro("dtype", &Tensor::dtype);
}

}  // namespace kvhaul::python
