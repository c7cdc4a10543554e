#include "tools/checksums/contents.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "cli/bench/cuda_handles.h"
#include "tools/checksums/compare.h"

namespace kvhaul::checksums {
namespace {

bool OnGpu(const Pool& pool) { return *pool.memory() == Memory::kDevice; }

void Check(cudaError_t error, std::string_view action) {
  if (error != cudaSuccess) Die(cli::CudaStatus(error, action));
}

// Draws a layer's elements token by token, and places them without the help of the code under test.
void DrawPlane(std::mt19937_64& random, const Group& group, const Field& field, char* plane) {
  const Axis& heads = field.axes.front();
  const Axis& within = field.axes.back();
  const int64_t bytes = SizeOf(field.dtype);
  const int64_t piece = within.stride == bytes ? within.size : 1;  // Elements that lie together.
  std::vector<uint64_t> words(within.size * bytes / sizeof(uint64_t));
  const auto* drawn = reinterpret_cast<const char*>(words.data());
  for (int64_t slot = 0; slot < group.pages * group.page_size; ++slot) {
    char* row = plane + slot / group.page_size * field.page_stride +
                slot % group.page_size * field.slot_stride;
    for (int64_t head = 0; head < heads.size; ++head) {
      std::ranges::generate(words, std::ref(random));
      for (int64_t i = 0; i < within.size; i += piece)
        std::memcpy(row + head * heads.stride + i * within.stride, drawn + i * bytes,
                    piece * bytes);
    }
  }
}

std::vector<PagePair> Pair(const Buffers& sent, const Selection& from, const Buffers& received,
                           const Selection& to) {
  std::vector<PagePair> pairs;
  for (size_t i = 0; i < sent.data_ptrs.size(); ++i) {
    const size_t words = sent.item_sizes[i] / sizeof(uint64_t);
    for (size_t page = 0; page < from.pages.size(); ++page) {
      pairs.push_back({static_cast<uint64_t*>(sent.data_ptrs[i]) + from.pages[page] * words,
                       static_cast<uint64_t*>(received.data_ptrs[i]) + to.pages[page] * words,
                       words});
    }
  }
  return pairs;
}

bool SameOnGpu(std::span<PagePair> pairs) {
  const cli::DeviceMemory table = *cli::NewDeviceMemory(pairs.size_bytes());
  Check(cudaMemcpy(table.get(), pairs.data(), pairs.size_bytes(), cudaMemcpyHostToDevice),
        "listing the pages");
  Check(MarkDiffering(static_cast<PagePair*>(table.get()), pairs.size(), nullptr), "comparing");
  Check(cudaMemcpy(pairs.data(), table.get(), pairs.size_bytes(), cudaMemcpyDeviceToHost),
        "reading the comparison");
  return std::ranges::none_of(pairs, &PagePair::differs);
}

}  // namespace

void Fill(const Pool& pool) {
  std::mt19937_64 random(1);
  const Buffers& buffers = pool.kv_buffers();
  const Group& group = pool.layout().groups[0];
  for (int i = 0; i < std::ssize(buffers.data_ptrs); ++i) {
    std::vector<char> bytes(buffers.lengths[i]);
    for (const Field& field : group.fields) {
      for (const Plane& plane : field.planes) {
        if (plane.buffer == i) DrawPlane(random, group, field, &bytes[plane.offset]);
      }
    }
    if (OnGpu(pool)) {
      Check(cudaMemcpy(buffers.data_ptrs[i], bytes.data(), bytes.size(), cudaMemcpyHostToDevice),
            "filling the pool");
    } else {
      std::ranges::copy(bytes, static_cast<char*>(buffers.data_ptrs[i]));
    }
  }
  // A copy from pageable memory may return before its last bytes have landed.
  if (OnGpu(pool)) Check(cudaStreamSynchronize(nullptr), "filling the pool");
}

bool SameBytes(const Pool& source, const Selection& from, const Pool& destination,
               const Selection& to) {
  std::vector<PagePair> pairs = Pair(source.kv_buffers(), from, destination.kv_buffers(), to);
  if (OnGpu(source)) return SameOnGpu(pairs);
  return std::ranges::all_of(pairs, [](const PagePair& pair) {
    return std::equal(pair.sent, pair.sent + pair.words, pair.received);
  });
}

}  // namespace kvhaul::checksums
