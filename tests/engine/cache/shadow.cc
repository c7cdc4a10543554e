#include "tests/engine/cache/shadow.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace kvhaul::test {
namespace {

template <typename Named>
const Named& Called(const std::vector<Named>& items, const std::string& name) {
  return items.at(std::ranges::find(items, name, &Named::name) - items.begin());
}

bool NeedsGpu(const Pool& pool) {
  return *pool.memory(pool.layout().groups.back().name) != Memory::kHost;
}

// The offset of each element of `field`'s row, within a row of `in`.
std::vector<int64_t> Offsets(const Field& field, const Field& in) {
  std::vector<int64_t> offsets = {0};
  for (const Axis& axis : field.axes) {
    const Axis& own = Called(in.axes, axis.name);
    std::vector<int64_t> more;
    for (const int64_t offset : offsets) {
      for (int64_t i = axis.begin; i < axis.begin + axis.size; ++i) {
        more.push_back(offset + (i - own.begin) * own.stride);
      }
    }
    offsets = more;
  }
  return offsets;
}

char* RowOf(Image& image, const Group& group, const Field& field, int layer, int64_t slot) {
  const Plane& plane = *std::ranges::find(field.planes, layer, &Plane::layer);
  return &(group.state ? image.state : image.kv)[plane.buffer].at(
      plane.offset + slot / group.page_size * field.page_stride +
      slot % group.page_size * field.slot_stride);
}

}  // namespace

Block BlockIn(Memory memory, size_t bytes) {
  if (memory == Memory::kHost) return SparseBlock(bytes);
  if (memory == Memory::kDevice) return DeviceBlock(bytes);
  void* data = nullptr;
  CheckCuda(cudaMallocHost(&data, bytes));
  std::memset(data, 0, bytes);
  return {static_cast<char*>(data), cudaFreeHost};
}

void Image::Take(Image from, const std::string& group, std::span<const int64_t> from_slots,
                 std::span<const int64_t> to_slots, int first, int end) {
  const Group& source = Called(from.layout.groups, group);
  const Group& own = Called(layout.groups, group);
  for (const Field& field : own.fields) {
    const Field& theirs = Called(source.fields, field.name);
    const std::vector<int64_t> reads = Offsets(field, theirs);
    const std::vector<int64_t> writes = Offsets(field, field);
    for (const Plane& plane : field.planes) {
      for (size_t i = 0; i < to_slots.size() && plane.layer >= first && plane.layer < end; ++i) {
        const char* read = RowOf(from, source, theirs, plane.layer, from_slots[i]);
        char* write = RowOf(*this, own, field, plane.layer, to_slots[i]);
        for (size_t e = 0; e < writes.size(); ++e) {
          std::memcpy(write + writes[e], read + reads[e], SizeOf(field.dtype));
        }
      }
    }
  }
}

void Image::Take(const Image& from, const Selection& from_pages, const Selection& to_pages) {
  for (const Group& group : layout.groups) {
    Take(from, group.name,
         SlotsOf(Called(from.layout.groups, group.name), from_pages, to_pages.prefix),
         SlotsOf(group, to_pages, to_pages.prefix));
  }
}

Image Image::Zeroed() const {
  Image zeroed = *this;
  for (auto* buffers : {&zeroed.kv, &zeroed.state}) {
    for (std::vector<char>& bytes : *buffers) std::ranges::fill(bytes, 0);
  }
  return zeroed;
}

std::vector<int64_t> SlotsOf(const Group& group, const Selection& selection, int64_t prefix) {
  const auto own = selection.group_pages.find(group.name);
  const bool has_own = own != selection.group_pages.end();
  if (group.state) return {has_own ? own->second.at(0) : *selection.state_slot};
  const std::vector<int32_t>& table = has_own ? own->second : selection.pages;
  const int per_id = selection.by_slot ? 1 : group.page_size;
  if (group.window != 0) prefix = std::max(prefix, selection.tokens - group.window);
  std::vector<int64_t> slots;
  for (int64_t token = prefix; token < selection.tokens; ++token) {
    slots.push_back(table.at(token / per_id) * per_id + token % per_id);
  }
  return slots;
}

Image ImageOf(const Pool& pool) {
  if (NeedsGpu(pool)) CheckCuda(cudaDeviceSynchronize());
  const auto read = [&](const Buffers& buffers) {
    std::vector<std::vector<char>> all;
    for (size_t i = 0; i < buffers.lengths.size(); ++i) {
      CopyBytes(all.emplace_back(buffers.lengths[i]).data(), buffers.data_ptrs[i],
                buffers.lengths[i], NeedsGpu(pool));
    }
    return all;
  };
  return {pool.layout(), read(pool.kv_buffers()), read(pool.state_buffers())};
}

Shadow::Shadow(Pool own, uint64_t seed) : pool(std::move(own)) {
  std::minstd_rand random(seed + 1);
  for (const Buffers* buffers : {&pool.kv_buffers(), &pool.state_buffers()}) {
    for (size_t i = 0; i < buffers->lengths.size(); ++i) {
      std::vector<char> bytes(buffers->lengths[i]);
      for (char& byte : bytes) byte = random() >> 8;
      CopyBytes(buffers->data_ptrs[i], bytes.data(), bytes.size(), NeedsGpu(pool));
    }
  }
  image = ImageOf(pool);
}

testing::AssertionResult Shadow::IsAsExpected() const {
  const Image actual = ImageOf(pool);
  if (actual.kv == image.kv && actual.state == image.state) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << (actual.kv == image.kv ? "state" : "KV") << " bytes are wrong in\n"
         << pool.ToString();
}

}  // namespace kvhaul::test
