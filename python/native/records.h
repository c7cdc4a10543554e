// The SDK's plain structs are dataclasses in Python. These copy one into the other.

#ifndef KVHAUL_PYTHON_NATIVE_RECORDS_H_
#define KVHAUL_PYTHON_NATIVE_RECORDS_H_

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "kvhaul/kvhaul.h"
#include "python/native/calls.h"

namespace kvhaul::python {

template <typename T>
struct Record;

template <typename T>
concept IsRecord = requires { Record<T>::kName; };

// It names every member, in order, so a struct cannot gain one that Python lacks.
#define KVHAUL_RECORD(Type, Name, ...)                                     \
  template <>                                                              \
  struct Record<Type> {                                                    \
    static constexpr const char* kName = #Name;                            \
    static constexpr auto kHint = nb::detail::const_name("kvhaul." #Name); \
    static constexpr const char* kMembers = #__VA_ARGS__;                  \
    static auto Tie(auto& record) {                                        \
      auto& [__VA_ARGS__] = record;                                        \
      return std::tie(__VA_ARGS__);                                        \
    }                                                                      \
  }

KVHAUL_RECORD(Model::Attention, Attention, name, layers, heads, key_size, value_size, label_size,
              latent_size, rope_size, sparse, index_size, window, tokens_per_slot);
KVHAUL_RECORD(Model::ConvSection, ConvSection, name, heads, head_size);
KVHAUL_RECORD(Model::Recurrent, Recurrent, name, layers, conv, conv_steps, heads, rows, columns,
              ssm_dtype);
KVHAUL_RECORD(Model, Model, name, layers, dtype, attention, recurrent);
KVHAUL_RECORD(Axis, Axis, name, total, begin, size, stride);
KVHAUL_RECORD(Plane, Plane, layer, buffer, offset, scale);
KVHAUL_RECORD(Field, Field, name, dtype, page_stride, slot_stride, axes, planes);
KVHAUL_RECORD(TokenShard, TokenShard, ranks, rank, interleave);
KVHAUL_RECORD(Group, Group, name, state, format, pages, page_size, tokens_per_slot, window, shard,
              fields);
KVHAUL_RECORD(GroupOptions, GroupOptions, page_size, pages, format, kv_dtype);
KVHAUL_RECORD(Layout, Layout, model, layers, last_stage, groups);
KVHAUL_RECORD(RoutePlan, RoutePlan, source, destination, bytes, runs);
KVHAUL_RECORD(Buffers, Buffers, data_ptrs, lengths, item_sizes);
KVHAUL_RECORD(Selection, Selection, tokens, prefix, pages, state_slot, group_pages, by_slot);
KVHAUL_RECORD(PathStats, PathStats, source_rank, path, wire, bytes, reason, fell_back);
KVHAUL_RECORD(TransferStats, TransferStats, bytes, elapsed, paths);
KVHAUL_RECORD(PeerInfo, PeerInfo, instance, ranks, same_machine, wire, pools);
KVHAUL_RECORD(Event, Event, kind, id, instance, key, attempt, question, leader, tokens, prefix,
              timeout);
KVHAUL_RECORD(RequestTable::Row, Row, index, state_slot, checkpoints);
#undef KVHAUL_RECORD

// A dataclass, and the names of its members. They live as long as the process.
struct Dataclass {
  Dataclass(const char* name, const char* members);

  nb::handle type;
  std::vector<nb::handle> members;
};

template <IsRecord T>
const Dataclass& DataclassOf() {
  // Not a guarded static: an import may hand the GIL to a thread that then waits for the guard.
  static const Dataclass* dataclass = nullptr;
  if (dataclass == nullptr) dataclass = new Dataclass(Record<T>::kName, Record<T>::kMembers);
  return *dataclass;
}

// `name` is that of the argument or member, for the error.
[[noreturn]] void RaiseWrongValue(nb::handle name, nb::handle value);
// The items of a sequence or of a one-dimensional tensor.
nb::list ItemsOf(nb::handle name, nb::handle items);

template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

template <typename T>
T Load(nb::handle name, nb::handle from) {
  T to{};
  if constexpr (IsRecord<T>) {
    const Dataclass& dataclass = DataclassOf<T>();
    if (!nb::isinstance(from, dataclass.type)) RaiseWrongValue(name, from);
    auto member = dataclass.members.begin();
    const auto load = [&]<typename M>(M& own) {
      own = Load<M>(*member, nb::getattr(from, *member));
      ++member;
    };
    std::apply([&](auto&... members) { (load(members), ...); }, Record<T>::Tie(to));
  } else if constexpr (kIs<T, std::vector>) {
    for (const nb::handle item : ItemsOf(name, from))
      to.push_back(Load<typename T::value_type>(name, item));
  } else if constexpr (kIs<T, std::map>) {
    if (!nb::isinstance<nb::dict>(from)) RaiseWrongValue(name, from);
    for (const auto [key, item] : nb::borrow<nb::dict>(from))
      to[Load<std::string>(name, key)] = Load<typename T::mapped_type>(name, item);
  } else if constexpr (kIs<T, std::optional>) {
    if (!from.is_none()) to = Load<typename T::value_type>(name, from);
  } else if constexpr (kIs<T, std::chrono::duration>) {
    to = FromSeconds(Load<double>(name, from));
  } else if constexpr (std::is_pointer_v<T>) {
    to = reinterpret_cast<T>(Load<uintptr_t>(name, from));
  } else if ((std::is_integral_v<T> && !PyIndex_Check(from.ptr())) || !nb::try_cast(from, to)) {
    RaiseWrongValue(name, from);
  }
  return to;
}

template <typename T>
T Load(const char* name, nb::handle from) {
  return Load<T>(nb::str(name), from);
}

template <typename T>
nb::object Store(const T& from) {
  if constexpr (IsRecord<T>) {
    const Dataclass& dataclass = DataclassOf<T>();
    nb::dict arguments;
    auto member = dataclass.members.begin();
    std::apply([&](const auto&... members) { ((arguments[*member++] = Store(members)), ...); },
               Record<T>::Tie(from));
    return dataclass.type(**arguments);
  } else if constexpr (kIs<T, std::vector>) {
    nb::list items;
    for (const auto& item : from) items.append(Store(item));
    return items;
  } else if constexpr (kIs<T, std::map>) {
    nb::dict items;
    for (const auto& [key, item] : from) items[Store(key)] = Store(item);
    return items;
  } else if constexpr (kIs<T, std::chrono::duration>) {
    return nb::float_(ToSeconds(from));
  } else if constexpr (std::is_pointer_v<T>) {
    return nb::int_(reinterpret_cast<uintptr_t>(from));
  } else {
    return nb::cast(from);
  }
}

// An argument or result that the binding converts itself, with its type for the stubs.
template <nb::detail::descr kHint>
struct Hinted : nb::object {
  Hinted() = default;
  explicit Hinted(nb::object value) : nb::object(std::move(value)) {}
  Hinted(nb::handle value, nb::detail::borrow_t tag) : nb::object(value, tag) {}
  Hinted(nb::handle value, nb::detail::steal_t tag) : nb::object(value, tag) {}

  static constexpr auto Name = kHint;
  static bool check_(nb::handle) { return true; }
};
#define KVHAUL_HINT(text) Hinted<nb::detail::const_name(text)>

// From pairs of a handle and a selection.
template <typename Entry, typename Handle>
std::vector<Entry> LoadBatch(nb::handle batch) {
  const nb::str name("batch");
  std::vector<Entry> entries;
  for (const nb::handle item : ItemsOf(name, batch)) {
    const nb::list pair = ItemsOf(name, item);
    if (pair.size() != 2 || !nb::isinstance<Handle>(pair[0])) RaiseWrongValue(name, item);
    entries.push_back({nb::cast<const Handle&>(pair[0]), Load<Selection>(name, pair[1])});
  }
  return entries;
}

}  // namespace kvhaul::python

// It throws, where nanobind's casters return false, so that the error names the member. Theirs for
// containers cannot pass that on: take a container of records as Hinted, and Load it.
template <kvhaul::python::IsRecord T>
struct nanobind::detail::type_caster<T> {
  NB_TYPE_CASTER(T, kvhaul::python::Record<T>::kHint)

  bool from_python(handle from, uint8_t, cleanup_list*) {
    value = kvhaul::python::Load<T>(kvhaul::python::Record<T>::kName, from);
    return true;
  }
  static handle from_cpp(const T& from, rv_policy, cleanup_list*) {
    return kvhaul::python::Store(from).release();
  }
};

#endif  // KVHAUL_PYTHON_NATIVE_RECORDS_H_
