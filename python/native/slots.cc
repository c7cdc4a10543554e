// The slot allocators, the request table and the host mirror.

#include "python/native/module.h"
#include "python/native/owned.h"
#include "python/native/polled.h"
#include "python/native/tensors.h"

namespace kvhaul::python {
namespace {

using Slots = std::vector<int32_t>;
using ReloadHint = KVHAUL_HINT("collections.abc.Sequence[tuple[Snapshot, kvhaul.Selection]]");

// Refuses a huge count before it takes memory for it.
Slots RoomFor(int64_t count, int64_t available) {
  if (count < 0) RaiseInvalid("the count is negative");
  if (count > available) {
    Raise({Code::kResourceExhausted,
           std::to_string(count) + " are needed, and " + std::to_string(available) + " are free"});
  }
  return Slots(count);
}

template <typename T>
void BindFreeing(nb::class_<Owned<T>> allocator) {
  allocator
      .def(
          "free",
          [](const Owned<T>& self, const IdsHint& ids) {
            Unwrap(self->Free(Load<Slots>("ids", ids)));
          },
          "ids"_a)
      .def(
          "clear", [](const Owned<T>& self) { self->Clear(); }, "Frees all.")
      .def_prop_ro("available", [](const Owned<T>& self) { return self->available(); });
}

void BindSlotAllocator(nb::module_& module) {
  using Self = Owned<SlotAllocator>;
  BindFreeing(nb::class_<Self>(module, "SlotAllocator", "Hands out the ids below a count.")
                  .def(
                      "__init__",
                      [](Self* self, int64_t count, bool padding) {
                        new (self) Self(Unwrap(SlotAllocator::Create(count, padding)));
                      },
                      "count"_a, nb::kw_only(), "padding"_a = false)
                  .def(
                      "allocate",
                      [](const Self& self, int64_t count) {
                        Slots ids = RoomFor(count, self->available());
                        Unwrap(self->Allocate(ids));
                        return ids;
                      },
                      "count"_a, "All of them, or an error."));
}

void BindStateSlots(nb::module_& module) {
  using Self = Owned<StateSlots>;
  BindFreeing(
      Self::BindClosable(module, "StateSlots", "Hands out the state slots of a pool.")
          .def(
              "__init__",
              [](Self* self, const OwnedPool& pool, bool padding, int draft_tokens) {
                new (self) Self(Unwrap(StateSlots::Create(*pool.Share(), {padding, draft_tokens})),
                                pool.Need());
              },
              "pool"_a, nb::kw_only(), "padding"_a = false, "draft_tokens"_a = 0)
          .def(
              "allocate",
              [](const Self& self, int64_t count, const StreamHint& stream) {
                Slots slots = RoomFor(count, self->available());
                Unwrap(self->Allocate(slots, StreamOf(stream)));
                return slots;
              },
              "count"_a, nb::kw_only(), "stream"_a = nb::none(), "They come zeroed.")
          .def(
              "fork",
              [](const Self& self, int32_t slot, const StreamHint& stream) {
                return Unwrap(self->Fork(slot, StreamOf(stream)));
              },
              "slot"_a, nb::kw_only(), "stream"_a = nb::none(), "A new slot with the same state.")
          .def(
              "copy",
              [](const Self& self, int32_t from, int32_t to, const StreamHint& stream) {
                Unwrap(self->Copy(from, to, StreamOf(stream)));
              },
              "source"_a, "destination"_a, nb::kw_only(), "stream"_a = nb::none())
          .def_prop_ro(
              "scratch",
              [](const Self& self) -> std::optional<OwnedPool> {
                if (self->scratch() == nullptr) return std::nullopt;
                return self.Part(*self->scratch());
              },
              "With `draft_tokens`: draft d of slot s lies at s * draft_tokens + d."));
}

void BindRequestTable(nb::module_& module) {
  using Self = Owned<RequestTable>;
  Self::BindClosable(module, "RequestTable",
                     "From a request to its slots. It owns the state slots.")
      .def(
          "__init__",
          [](Self* self, int rows, const Owned<StateSlots>* state, int checkpoints) {
            StateSlots* const slots = state == nullptr ? nullptr : state->Share().get();
            new (self) Self(Unwrap(RequestTable::Create({rows, slots, checkpoints})),
                            state == nullptr ? nb::none() : state->Need());
          },
          "rows"_a, nb::kw_only(), "state"_a = nb::none(), "checkpoints"_a = 0)
      .def(
          "open",
          [](const Self& self, const std::string& request, const StreamHint& stream) {
            return Unwrap(self->Open(request, StreamOf(stream)));
          },
          "request"_a, nb::kw_only(), "stream"_a = nb::none(),
          "A request that is open already keeps its row and its state.")
      .def(
          "write",
          [](const Self& self, const std::string& request, int64_t first, const IdsHint& slots,
             const std::string& group) {
            Unwrap(self->Write(request, first, Load<Slots>("slots", slots), group));
          },
          "request"_a, "first"_a, "slots"_a, nb::kw_only(), "group"_a = "",
          "Keeps the request's `first` slots, and puts these after them.")
      .def(
          "select",
          [](const Self& self, const std::string& request) {
            return Unwrap(self->Select(request));
          },
          "request"_a)
      .def(
          "finish",
          [](const Self& self, const std::string& request, std::optional<int32_t> keep) {
            Unwrap(self->Finish(request, keep));
          },
          "request"_a, nb::kw_only(), "keep"_a = nb::none(),
          "Frees the request's row and its state slots, but for `keep`.")
      .def_prop_ro("available", [](const Self& self) { return self->available(); });
}

void BindMirror(nb::module_& module) {
  BindPolled<Progress>(module, "Progress", "How far a backup or a reload has come.")
      .def(
          "wait_layer",
          [](const Progress& self, int layer, const StreamHint& stream) {
            Unwrap(self.WaitLayer(layer, StreamOf(stream)));
          },
          "layer"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Makes the stream wait for this layer and all before it. Does not block.")
      .def("wait", [](const Progress& self) { Interruptible([self] { return self.Wait(); }); });
  nb::class_<Snapshot>(module, "Snapshot",
                       "A request in a mirror, which keeps its room while it lives.")
      .def_prop_ro("selection", &Snapshot::selection)
      .def_prop_ro("backup", &Snapshot::backup, nb::rv_policy::copy);

  using Self = Owned<Mirror>;
  Self::BindClosable(module, "Mirror", "The host tier of a pool.")
      .def(
          "__init__",
          [](Self* self, const OwnedPool& device, const Layout& layout) {
            const auto pool = device.Share();
            new (self) Self(Unlocked([&] { return Mirror::Create(*pool, layout); }), device.Need());
          },
          "device"_a, "layout"_a)
      .def(
          "backup",
          [](const Self& self, const Selection& from, const StreamHint& after,
             const std::vector<std::string>& groups) {
            const auto mirror = self.Share();
            Stream stream = StreamOf(after);
            return Unlocked([&] { return mirror->Backup(from, stream, groups); });
          },
          "selection"_a, nb::kw_only(), "after"_a = nb::none(), "groups"_a = nb::tuple())
      .def(
          "reload",
          [](const Self& self, const ReloadHint& batch, const StreamHint& after) {
            const auto entries = LoadBatch<Mirror::Entry, Snapshot>(batch);
            const auto mirror = self.Share();
            Stream stream = StreamOf(after);
            return Unlocked([&] { return mirror->Reload(entries, stream); });
          },
          "batch"_a, nb::kw_only(), "after"_a = nb::none(), "Loads the whole batch layer by layer.")
      .def_prop_ro("host", [](const Self& self) { return self.Part(self->host()); })
      .def(
          "available",
          [](const Self& self, const std::string& group) { return self->available(group); },
          "group"_a, "Free pages, or state slots.");
}

}  // namespace

void BindSlots(nb::module_& module) {
  BindSlotAllocator(module);
  BindStateSlots(module);
  BindRequestTable(module);
  BindMirror(module);
}

}  // namespace kvhaul::python
