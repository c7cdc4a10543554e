#include "engine/pool/pool_memory.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/status_macros.h"
#include "engine/layout/sizes.h"
#include "engine/layout/validate.h"
#include "engine/status.h"
#include "transport/memory/bus.h"
#include "transport/memory/cuda.h"

namespace kvhaul::engine {
namespace {

using transport::Allocation;
using transport::Region;

constexpr size_t kBufferAlignment = 4096;

absl::Status CheckBuffer(const BufferShape& shape, void* data, size_t length, size_t item_size) {
  if (shape.length == 0) return absl::OkStatus();
  if (data == nullptr) return Invalid("is null");
  if (std::cmp_not_equal(item_size, shape.item_size) &&
      std::cmp_not_equal(item_size, shape.page_stride)) {
    return Invalid("has items of ", item_size, " bytes, but the layout's are ", shape.item_size);
  }
  if (std::cmp_less(length, shape.length)) {
    return Invalid("is too short: it has ", length, " bytes, but the layout needs ", shape.length);
  }
  return absl::OkStatus();
}

absl::Status CheckBuffers(const Layout& layout, bool state, const Buffers& buffers) {
  const std::string_view kind = state ? "state" : "KV";
  const std::vector<BufferShape> shapes = BufferShapes(layout, state);
  if (buffers.data_ptrs.size() != shapes.size() || buffers.lengths.size() != shapes.size() ||
      buffers.item_sizes.size() != shapes.size()) {
    return Invalid("the layout has ", shapes.size(), " ", kind, " buffers, but there are ",
                   buffers.data_ptrs.size(), " data_ptrs, ", buffers.lengths.size(),
                   " lengths and ", buffers.item_sizes.size(), " item_sizes");
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    const absl::Status status =
        CheckBuffer(shapes[i], buffers.data_ptrs[i], buffers.lengths[i], buffers.item_sizes[i]);
    if (!status.ok()) return Invalid(kind, " buffer ", i, " ", status.message());
  }
  return absl::OkStatus();
}

// Groups may overlay each other, but a group's own planes may not.
absl::StatusOr<Memory> Inspect(const Group& group, const Buffers& buffers,
                               std::optional<int>& gpu) {
  std::map<uintptr_t, const Plane*> starts;
  size_t on_gpu = 0;
  size_t pinned = 0;
  for (const Field& field : group.fields) {
    for (const Plane& plane : field.planes) {
      const uintptr_t start =
          reinterpret_cast<uintptr_t>(buffers.data_ptrs[plane.buffer]) + plane.offset;
      if (const auto [other, fresh] = starts.emplace(start, &plane); !fresh) {
        return Invalid("layer ", plane.layer, " of field ", Quoted(field.name), ", in buffer ",
                       plane.buffer, ", starts at the same address as a plane in buffer ",
                       other->second->buffer);
      }
      const transport::Location location = transport::Locate(start);
      if (location.gpu && gpu.value_or(*location.gpu) != *location.gpu) {
        return Invalid("its buffers lie on GPU ", *gpu, " and on GPU ", *location.gpu);
      }
      if (location.gpu) gpu = location.gpu;
      on_gpu += location.gpu ? 1 : 0;
      pinned += location.pinned ? 1 : 0;
    }
  }
  if (on_gpu == 0) return pinned != 0 && pinned == starts.size() ? Memory::kPinned : Memory::kHost;
  if (on_gpu == starts.size()) return Memory::kDevice;
  return Invalid("some of its buffers are in GPU memory and some in host memory");
}

// Whether a buffer of one group reaches into a buffer of another.
bool GroupsOverlap(const Layout& layout, const Addresses& addresses) {
  std::set<std::tuple<uintptr_t, uintptr_t, const Group*>> spans;
  for (const bool state : {false, true}) {
    const std::vector<BufferShape> shapes = BufferShapes(layout, state);
    for (const Group& group : layout.groups) {
      if (group.state != state) continue;
      for (const Field& field : group.fields) {
        for (const Plane& plane : field.planes) {
          const uintptr_t start = addresses.Of(group, plane) - plane.offset;
          spans.emplace(start, start + shapes[plane.buffer].length, &group);
        }
      }
    }
  }
  uintptr_t reach = 0;
  const Group* reacher = nullptr;
  for (const auto& [start, end, group] : spans) {
    if (start < reach && group != reacher) return true;
    if (end > reach) std::tie(reach, reacher) = std::tuple(end, group);
  }
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Allocation>> AllocateBytes(size_t bytes, Memory memory) {
  int gpu = 0;
  if (memory != Memory::kHost) {
    if (GpuCount() == 0)
      return absl::FailedPreconditionError(
          "device and pinned memory need a GPU, and there is none");
    KVHAUL_RETURN_IF_ERROR(transport::CudaStatus(cudaGetDevice(&gpu), "to name the current GPU"));
  }
  if (memory == Memory::kDevice) return Allocation::OnGpu(gpu, bytes);
  const int node = memory == Memory::kPinned ? transport::PlaceOfGpu(gpu).numa_node : -1;
  KVHAUL_ASSIGN_OR_RETURN(auto allocation, Allocation::Shareable(bytes, node));
  if (memory == Memory::kPinned) KVHAUL_RETURN_IF_ERROR(allocation->Pin(gpu));
  return allocation;
}

absl::StatusOr<PoolMemory> PoolMemory::Wrap(const Layout& layout, const Buffers& kv,
                                            const Buffers& state) {
  KVHAUL_RETURN_IF_ERROR(ValidateLayout(layout));
  KVHAUL_RETURN_IF_ERROR(CheckBuffers(layout, false, kv));
  KVHAUL_RETURN_IF_ERROR(CheckBuffers(layout, true, state));
  PoolMemory pool{std::make_shared<const Layout>(layout), kv, state};
  for (const Group& group : layout.groups) {
    const absl::StatusOr<Memory> memory = Inspect(group, group.state ? state : kv, pool.gpu);
    if (!memory.ok()) return Within(memory.status(), "group ", Quoted(group.name));
    pool.memory.push_back(*memory);
  }
  for (void* data : kv.data_ptrs) pool.addresses.kv.push_back(reinterpret_cast<uintptr_t>(data));
  for (void* data : state.data_ptrs)
    pool.addresses.state.push_back(reinterpret_cast<uintptr_t>(data));
  pool.overlaid = GroupsOverlap(layout, pool.addresses);
  return pool;
}

absl::StatusOr<PoolMemory> PoolMemory::WrapAddresses(const Layout& layout, Memory memory,
                                                     std::span<const uint64_t> first,
                                                     std::span<const uint64_t> second) {
  KVHAUL_RETURN_IF_ERROR(ValidateLayout(layout));
  if (layout.StateBytes() != 0)
    return Invalid("tables of addresses are for a layout with no state");
  const std::vector<BufferShape> shapes = BufferShapes(layout, false);
  if (first.size() + second.size() != shapes.size()) {
    return Invalid("the layout has ", shapes.size(), " KV buffers, but there are ",
                   first.size() + second.size(), " addresses");
  }
  const std::optional<int> gpu = transport::Locate(first.data()).gpu;
  if (!second.empty() && transport::Locate(second.data()).gpu != gpu) {
    return Invalid("the two tables of addresses are not in the same memory");
  }
  if (gpu) return BehindTables(layout, memory, *gpu, first, second);
  Buffers kv;
  for (size_t i = 0; i < shapes.size(); ++i) {
    kv.data_ptrs.push_back(
        reinterpret_cast<void*>(i < first.size() ? first[i] : second[i - first.size()]));
    kv.lengths.push_back(shapes[i].length);
    kv.item_sizes.push_back(shapes[i].item_size);
  }
  return Wrap(layout, kv, {});
}

PoolMemory PoolMemory::BehindTables(const Layout& layout, Memory memory, int gpu,
                                    std::span<const uint64_t> first,
                                    std::span<const uint64_t> second) {
  PoolMemory pool{.layout = std::make_shared<const Layout>(layout),
                  .buffer_lookup = {first.data(), second.data(), first.size()},
                  .overlaid = layout.groups.size() > 1,
                  .memory = std::vector(layout.groups.size(), memory),
                  .gpu = gpu};
  for (size_t i = 0; i < first.size() + second.size(); ++i) {
    pool.addresses.kv.push_back(kernels::BufferLookup::StandIn(i));
  }
  return pool;
}

absl::StatusOr<PoolMemory> PoolMemory::Allocate(const Layout& layout, Memory memory) {
  KVHAUL_RETURN_IF_ERROR(ValidateLayout(layout));
  Buffers kv;
  Buffers state;
  size_t bytes = 0;
  const auto padded = [](size_t length) {
    return (length + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  };
  for (Buffers* buffers : {&kv, &state}) {
    for (const BufferShape& shape : BufferShapes(layout, buffers == &state)) {
      buffers->lengths.push_back(shape.length);
      buffers->item_sizes.push_back(shape.item_size);
      bytes += padded(shape.length);
    }
  }
  KVHAUL_ASSIGN_OR_RETURN(auto allocation,
                          AllocateBytes(std::max(bytes, kBufferAlignment), memory));
  auto* next = static_cast<char*>(allocation->region().data());
  for (Buffers* buffers : {&kv, &state}) {
    for (const size_t length : buffers->lengths)
      buffers->data_ptrs.push_back(std::exchange(next, next + padded(length)));
  }
  KVHAUL_ASSIGN_OR_RETURN(PoolMemory pool, Wrap(layout, kv, state));
  pool.allocation = std::move(allocation);
  pool.memory.assign(layout.groups.size(), memory);  // Also for a group with no layer on this rank.
  return pool;
}

std::vector<Region> PoolMemory::Regions() const {
  if (allocation != nullptr) return {allocation->region()};
  std::map<uintptr_t, uintptr_t> ends;
  for (const Buffers* buffers : {&kv, &state}) {
    const std::vector<BufferShape> shapes = BufferShapes(*layout, buffers == &state);
    for (size_t i = 0; i < shapes.size(); ++i) {
      const auto start = reinterpret_cast<uintptr_t>(buffers->data_ptrs[i]);
      if (shapes[i].length != 0)
        ends[start] = std::max<uintptr_t>(ends[start], start + shapes[i].length);
    }
  }
  std::vector<Region> regions;
  for (const auto& [start, end] : ends) {
    if (regions.empty() || start >= regions.back().end()) regions.push_back({start, 0});
    regions.back().length = std::max(regions.back().end(), end) - regions.back().address;
  }
  return regions;
}

}  // namespace kvhaul::engine
