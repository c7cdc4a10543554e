#include "tools/checksums/contents.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "cli/bench/cuda_handles.h"
#include "kvhaul/copy.h"
#include "tools/checksums/compare.h"

namespace kvhaul::checksums {
namespace {

bool OnGpu(const Pool& pool) { return *pool.memory() == Memory::kDevice; }

void Check(cudaError_t error, std::string_view action) {
  if (error != cudaSuccess) Die(cli::CudaStatus(error, action));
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
  for (size_t i = 0; i < buffers.data_ptrs.size(); ++i) {
    std::vector<uint64_t> words(buffers.lengths[i] / sizeof(uint64_t));
    std::ranges::generate(words, std::ref(random));
    if (OnGpu(pool)) {
      Check(cudaMemcpy(buffers.data_ptrs[i], words.data(), buffers.lengths[i],
                       cudaMemcpyHostToDevice),
            "filling the pool");
    } else {
      std::ranges::copy(words, static_cast<uint64_t*>(buffers.data_ptrs[i]));
    }
  }
  // A copy from pageable memory may return before its last bytes have landed.
  if (OnGpu(pool)) Check(cudaStreamSynchronize(nullptr), "filling the pool");
}

void CopyAll(const Pool& from, const Pool& to) {
  const Group& group = from.layout().groups[0];
  Selection all = {.tokens = group.pages * group.page_size};
  all.pages.resize(group.pages);
  std::iota(all.pages.begin(), all.pages.end(), 0);
  if (const Status status = Copy(from, all, to, all); !status.ok()) Die(status);
  if (OnGpu(to)) Check(cudaStreamSynchronize(nullptr), "copying the pool");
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
