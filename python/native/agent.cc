#include <nanobind/stl/pair.h>

#include <algorithm>

#include "python/native/module.h"
#include "python/native/owned.h"
#include "python/native/publisher.h"
#include "python/native/tensors.h"

namespace kvhaul::python {
namespace {

using Self = Owned<Agent>;
using ErrorHint = KVHAUL_HINT("kvhaul.Error");

void Create(Self* self, const std::string& instance, int rank, int ranks, const std::string& leader,
            const std::string& listen, const std::string& advertise, const std::string& token,
            Path path, Checksums checksums, int threads, double silence_limit, bool store) {
  const AgentOptions options = {instance,
                                rank,
                                ranks,
                                leader,
                                listen,
                                advertise,
                                token,
                                path,
                                checksums,
                                threads,
                                FromSeconds(silence_limit),
                                store};
  new (self) Self(Unlocked([&] { return Agent::Create(options); }));
}

OwnedPool Register(const Self& self, const Layout& layout, const MemoryHint& kv,
                   const MemoryHint& state, const std::string& name) {
  const auto agent = self.Share();
  const LaidOver laid(layout, kv, state);
  return {Unlocked([&] { return agent->Register(laid.layout, laid.kv, laid.state, {name}); }),
          laid.tensors};
}

OwnedPool Allocate(const Self& self, const Layout& layout, Memory memory, const std::string& name) {
  const auto agent = self.Share();
  return OwnedPool(Unlocked([&] { return agent->Allocate(layout, memory, {name}); }));
}

bool IsPlain(const Pool& pool) {
  return std::ranges::all_of(pool.layout().groups, [&](const Group& group) {
    return *pool.memory(group.name) == Memory::kHost;
  });
}

Owned<PoolsPublisher> NewPublisher(const Self& self, const OwnedPool& owned) {
  const auto agent = self.Share();
  const auto pool = owned.Share();
  return Owned<PoolsPublisher>(
      PoolsPublisher{Unlocked([&] { return agent->NewPublisher(*pool); }), IsPlain(*pool)});
}

SendOptions OptionsOf(const Pool& pool, uint64_t attempt, nb::handle after, bool streamed,
                      const nb::bytes& attachment, bool late_attachment, double timeout) {
  return {attempt,         StreamToFollow(IsPlain(pool), after),
          streamed,        {attachment.c_str(), attachment.size()},
          late_attachment, FromSeconds(timeout)};
}

Transfer Send(const Self& self, const std::string& key, const OwnedPool& owned,
              const Selection& selection, uint64_t attempt, const StreamHint& after, bool streamed,
              const nb::bytes& attachment, bool late_attachment, double timeout,
              const std::string& receiver) {
  const auto pool = owned.Share();
  SendOptions options =
      OptionsOf(*pool, attempt, after, streamed, attachment, late_attachment, timeout);
  options.receiver = receiver;
  return Unwrap(self->Send(key, *pool, selection, options));
}

Transfer Park(const Self& self, const Peer& store, const std::string& key, const OwnedPool& owned,
              const Selection& selection, uint64_t attempt, const StreamHint& after, bool streamed,
              const nb::bytes& attachment, bool late_attachment, double timeout) {
  const auto pool = owned.Share();
  return Unwrap(
      self->Park(store, key, *pool, selection,
                 OptionsOf(*pool, attempt, after, streamed, attachment, late_attachment, timeout)));
}

Transfer Receive(const Self& self, const Peer& peer, const std::string& key, const OwnedPool& owned,
                 const Selection& selection, uint64_t attempt, const StreamHint& after,
                 double timeout) {
  const auto pool = owned.Share();
  return Unwrap(
      self->Receive(peer, key, *pool, selection,
                    {attempt, StreamToFollow(IsPlain(*pool), after), FromSeconds(timeout)}));
}

void Answer(const Self& self, const Event& event, const std::string& text, const ErrorHint& error) {
  const Status status = error.is_none() ? Status()
                                        : Status(Load<Code>("error", error.attr("code")),
                                                 Load<std::string>("error", error.attr("message")));
  Unwrap(self->Answer(event, status, text));
}

void BindSetup(nb::class_<Self>& agent) {
  const AgentOptions usual;
  const std::string name = PoolOptions().name;
  agent
      .def("__init__", &Create, nb::kw_only(), "instance"_a = "", "rank"_a = usual.rank,
           "ranks"_a = usual.ranks, "leader"_a = "", "listen"_a = "", "advertise"_a = "",
           "token"_a = "", "path"_a = usual.path, "checksums"_a = usual.checksums,
           "threads"_a = usual.threads, "silence_limit"_a = ToSeconds(usual.silence_limit),
           "store"_a = usual.store)
      .def_prop_ro("address", [](const Self& self) { return self->address(); })
      .def("register", &Register, "layout"_a, "kv"_a, "state"_a = nb::tuple(), nb::kw_only(),
           "name"_a = name, nb::keep_alive<0, 1>(),
           "A pool over tensors, which it keeps alive, and with their strides.")
      .def("allocate", &Allocate, "layout"_a, "memory"_a, nb::kw_only(), "name"_a = name,
           nb::keep_alive<0, 1>(), "A pool over zeroed memory of its own.")
      .def("new_publisher", &NewPublisher, "pool"_a)
      .def(
          "connect",
          [](const Self& self, const std::string& address, double timeout) {
            return Unwrap(self->Connect(address, {FromSeconds(timeout)}));
          },
          "address"_a, nb::kw_only(), "timeout"_a = ToSeconds(ConnectOptions().timeout),
          nb::keep_alive<0, 1>(), "Starts connecting to the instance whose leader is at `address`.")
      .def(
          "metrics", [](const Self& self) { return self->Metrics(); },
          "In Prometheus's text format.");
}

void BindRequests(nb::class_<Self>& agent) {
  const double send_timeout = ToSeconds(SendOptions().timeout);
  agent
      .def("send", &Send, "key"_a, "pool"_a, "selection"_a, nb::kw_only(), "attempt"_a = 0,
           "after"_a = nb::none(), "streamed"_a = false, "attachment"_a = nb::bytes(""),
           "late_attachment"_a = false, "timeout"_a = send_timeout, "receiver"_a = "",
           nb::keep_alive<0, 3>(), "Offers pages under a key. Either side may come first.")
      .def("receive", &Receive, "peer"_a, "key"_a, "pool"_a, "selection"_a, nb::kw_only(),
           "attempt"_a = 0, "after"_a = nb::none(),
           "timeout"_a = ToSeconds(ReceiveOptions().timeout), nb::keep_alive<0, 4>(),
           "Takes what the peer offers under a key.")
      .def("park", &Park, "store"_a, "key"_a, "pool"_a, "selection"_a, nb::kw_only(),
           "attempt"_a = 0, "after"_a = nb::none(), "streamed"_a = false,
           "attachment"_a = nb::bytes(""), "late_attachment"_a = false, "timeout"_a = send_timeout,
           nb::keep_alive<0, 4>(),
           "A send to a node agent or another store, which fetches the request at once.")
      .def(
          "reject",
          [](const Self& self, const std::string& key, const std::string& reason,
             uint64_t attempt) { Unwrap(self->Reject(key, reason, attempt)); },
          "key"_a, "reason"_a, nb::kw_only(), "attempt"_a = 0,
          "In place of `send`: receives of this attempt fail with the reason.")
      .def(
          "release",
          [](const Self& self, const Peer& peer, const std::string& key, uint64_t attempt) {
            Unwrap(self->Release(peer, key, attempt));
          },
          "peer"_a, "key"_a, nb::kw_only(), "attempt"_a = 0,
          "In place of `receive`: the sends of this attempt do not wait for this rank.")
      .def(
          "drain", [](const Self& self) { return self->Drain(); },
          "The transfers that have ended since the last call. Until this or `completion_fd` is "
          "first used, one whose result was read is forgotten with its last handle.")
      .def_prop_ro(
          "completion_fd", [](const Self& self) { return self->completion_fd(); },
          "Readable while there is something to drain. Do not read it.")
      .def(
          "drain_events", [](const Self& self) { return self->DrainEvents(); }, "For a store.")
      .def("answer", &Answer, "event"_a, "text"_a = "", nb::kw_only(), "error"_a = nb::none());
}

}  // namespace

void BindAgent(nb::module_& module) {
  module.def(
      "rank_from_launcher",
      [] {
        const AgentOptions options = Unwrap(AgentOptions::FromLauncher());
        return std::pair(options.rank, options.ranks);
      },
      "The rank and the number of ranks, from torchrun, MPI or srun. (0, 1) without them.");
  auto agent = Self::BindClosable(module, "Agent",
                                  "One rank's endpoint. Closing it cancels what is in flight.");
  BindSetup(agent);
  BindRequests(agent);
}

}  // namespace kvhaul::python
