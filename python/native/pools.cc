#include "python/native/module.h"
#include "python/native/owned.h"
#include "python/native/tensors.h"

namespace kvhaul::python {
namespace {

using ArraysHint = KVHAUL_HINT("list[kvhaul._arrays.ByteArray]");

OwnedPool Wrap(const Layout& layout, const MemoryHint& kv, const MemoryHint& state) {
  const LaidOver laid(layout, kv, state);
  return {Unwrap(Pool::Wrap(laid.layout, laid.kv, laid.state)), laid.tensors};
}

OwnedPool WrapAddresses(const Layout& layout, Memory memory, const IdsHint& addresses,
                        const IdsHint& more) {
  const Table<uint64_t> first(addresses, "addresses");
  const Table<uint64_t> second(more, "more");
  return {Unwrap(Pool::WrapAddresses(layout, memory, first.span(), second.span())),
          nb::make_tuple(addresses, more)};
}

Memory MemoryOf(const OwnedPool& pool, const std::string& group) {
  return Unwrap(pool->memory(group));
}

auto Arrays(bool state) {
  return [state](const OwnedPool& pool) {
    return ArraysHint(Imported("kvhaul._arrays", "arrays_of")(pool.Need(), state));
  };
}

}  // namespace

void BindPools(nb::module_& module) {
  module.def("gpu_count", &GpuCount, "How many GPUs this process can use. Opens no CUDA context.");
  OwnedPool::BindClosable(
      module, "Pool",
      "A layout over memory. One from an Agent can be sent and received, until it is closed.")
      .def_static("wrap", &Wrap, "layout"_a, "kv"_a, "state"_a = nb::tuple(),
                  "Over tensors, which it keeps alive, and with their strides.")
      .def_static("wrap_addresses", &WrapAddresses, "layout"_a, "memory"_a, "addresses"_a,
                  "more"_a = nb::none(),
                  "For `copy` alone, over buffers whose addresses are in one or two uint64 tables.")
      .def_static(
          "allocate",
          [](const Layout& layout, Memory memory) {
            return OwnedPool(Unlocked([&] { return Pool::Allocate(layout, memory); }));
          },
          "layout"_a, "memory"_a, "Zeroed: on the current GPU, or pinned near it.")
      .def_prop_ro("layout", [](const OwnedPool& pool) { return pool->layout(); })
      .def_prop_ro("kv_buffers", [](const OwnedPool& pool) { return pool->kv_buffers(); })
      .def_prop_ro("state_buffers", [](const OwnedPool& pool) { return pool->state_buffers(); })
      .def_prop_ro("state_shard_dims", [](const OwnedPool& p) { return p->state_shard_dims(); })
      .def("kv_arrays", Arrays(false), "The bytes of each KV buffer, with no copy.")
      .def("state_arrays", Arrays(true), "The bytes of each state buffer, with no copy.")
      .def("memory", &MemoryOf, "group"_a = "", "Where a group lies: by default the first.")
      .def("to_json", [](const OwnedPool& pool) { return pool->ToJson(); })
      .def("__str__", [](const OwnedPool& pool) { return pool->ToString(); });
}

}  // namespace kvhaul::python
