// Transfers, peers and publishers.

#include <algorithm>

#include "python/native/module.h"
#include "python/native/owned.h"
#include "python/native/polled.h"
#include "python/native/publisher.h"
#include "python/native/tensors.h"

namespace kvhaul::python {
namespace {

using Clock = std::chrono::steady_clock;
using BatchHint = KVHAUL_HINT("collections.abc.Sequence[tuple[Transfer, kvhaul.Selection]]");

void Wait(const Transfer& transfer, std::optional<double> timeout) {
  const Clock::time_point deadline =
      timeout ? Clock::now() + FromSeconds(*timeout) : Clock::time_point::max();
  std::optional<Status> result;
  WaitUntil([&] {
    result =
        transfer.WaitFor(std::clamp<Clock::duration>(deadline - Clock::now(), {}, kSignalInterval));
    return result || Clock::now() >= deadline;
  });
  if (result) return Unwrap(*result);
  PyErr_SetString(PyExc_TimeoutError, "the transfer is still running");
  throw nb::python_error();
}

void WaitLayer(const Transfer& transfer, int layer) {
  if (layer < transfer.landed_layers()) return Unwrap(transfer.WaitLayer(layer));
  Interruptible([=] { return transfer.WaitLayer(layer); });
}

void BindTransfer(nb::module_& module) {
  BindPolled<Transfer>(module, "Transfer",
                       "One send or receive. Once it is done, its pages may be reused at once.")
      .def_prop_ro("key", &Transfer::key)
      .def_prop_ro("attempt", &Transfer::attempt)
      .def_prop_ro("is_send", &Transfer::is_send)
      .def("wait", &Wait, "timeout"_a = nb::none(),
           "Raises its error, or TimeoutError if it is still running after `timeout` seconds.")
      .def_prop_ro("landed_layers", &Transfer::landed_layers)
      .def("wait_layer", &WaitLayer, "layer"_a,
           "Until this layer and all before it have landed. They are provisional until the end.")
      .def("cancel", &Transfer::Cancel, "Asks for the end. The pages are in use until it is done.")
      .def_prop_ro("receiver_prefix", &Transfer::receiver_prefix,
                   "What the receivers already have, or None if none has arrived.")
      .def(
          "set_attachment",
          [](const Transfer& self, const nb::bytes& attachment) {
            Unwrap(self.SetAttachment({attachment.c_str(), attachment.size()}));
          },
          "attachment"_a)
      .def_prop_ro("attachment",
                   [](const Transfer& self) {
                     const std::string attachment = self.attachment();
                     return nb::bytes(attachment.data(), attachment.size());
                   })
      .def_prop_ro("stats", &Transfer::stats)
      .def(
          "__eq__",
          [](const Transfer& self, nb::handle other) {
            return nb::isinstance<Transfer>(other) && self == nb::cast<const Transfer&>(other);
          },
          "other"_a.none())
      .def("__hash__", [](const Transfer& self) { return std::hash<std::string>()(self.key()); });
}

void BindPeer(nb::module_& module) {
  nb::class_<Peer>(module, "Peer", "A whole remote instance. It reconnects when it is needed.")
      .def_prop_ro("address", &Peer::address)
      .def(
          "wait", [](const Peer& self) { Interruptible([self] { return self.Wait(); }); },
          "Until all its ranks have joined. Optional: a receive waits for the same.")
      .def("describe",
           [](const Peer& self) { return Interruptible([self] { return self.Describe(); }); })
      .def(
          "ask",
          [](const Peer& self, const std::string& question, double timeout) {
            return Interruptible(
                [=, limit = FromSeconds(timeout)] { return self.Ask(question, limit); });
          },
          "question"_a, "timeout"_a, "Puts a question to a store, and waits for its answer.");
}

void BindPublisher(nb::module_& module) {
  using Self = Owned<PoolsPublisher>;
  nb::class_<Self>(
      module, "Publisher",
      "Tells streamed sends how far prefill has come. Keep it while a graph replays it.")
      .def(
          "begin",
          [](const Self& self, const BatchHint& batch, const StreamHint& stream) {
            Unwrap(self->publisher.Begin(LoadBatch<Publisher::Entry, Transfer>(batch),
                                         self->StreamFor(stream)));
          },
          "batch"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Starts a forward pass, with each send's tokens and pages as the pass will leave them.")
      .def(
          "publish",
          [](const Self& self, int layer, const StreamHint& stream) {
            Unwrap(self->publisher.Publish(layer, self->StreamFor(stream)));
          },
          "layer"_a, nb::kw_only(), "stream"_a = nb::none(),
          "The pass has written this layer and all before it. A CUDA graph may capture it.");
}

}  // namespace

void BindTransfers(nb::module_& module) {
  BindTransfer(module);
  BindPeer(module);
  BindPublisher(module);
}

}  // namespace kvhaul::python
