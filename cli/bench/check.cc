#include "cli/bench/check.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <future>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/crc/crc32c.h"

namespace kvhaul::cli {
namespace {

constexpr size_t kBlockBytes = 4096;  // Compared at a time, from the first-level cache.
using Block = std::array<uint8_t, kBlockBytes>;

// Extends a hash by a number, with the finaliser of SplitMix64.
uint64_t Mix(uint64_t hash, uint64_t number) {
  uint64_t bits = hash + (number + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

uint64_t Mix(uint64_t hash, std::string_view name) {
  return Mix(hash, static_cast<uint32_t>(absl::ComputeCrc32c(name)));
}

// Writes the bytes from `index` on of the unsharded, densely packed row that has this hash.
void Generate(uint64_t row_hash, uint64_t index, std::span<uint8_t> out) {
  const auto word = [&](uint64_t at) { return Mix(row_hash, at / 8) | 0x0101010101010101; };
  const auto byte = [&](uint64_t at) { return static_cast<uint8_t>(word(at) >> at % 8 * 8); };
  size_t i = 0;
  for (; i < out.size() && (index + i) % 8 != 0; ++i) out[i] = byte(index + i);
  for (; i + 8 <= out.size(); i += 8) {
    const uint64_t little_endian = word(index + i);
    std::memcpy(&out[i], &little_endian, 8);
  }
  for (; i < out.size(); ++i) out[i] = byte(index + i);
}

int64_t CountDifferences(std::span<const uint8_t> actual, const Block& expected) {
  if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return 0;
  return std::inner_product(actual.begin(), actual.end(), expected.begin(), int64_t{0}, std::plus(),
                            std::not_equal_to());
}

// A rank's part of a row, in pieces that are contiguous both in memory and in the unsharded row.
struct RowShape {
  struct Run {
    int64_t offset = 0;  // From the start of the row in memory.
    int64_t index = 0;   // From the start of the unsharded row.
  };

  int64_t run_bytes = 0;
  std::vector<Run> runs = {{}};
};

RowShape ShapeOf(const Field& field) {
  RowShape shape = {.run_bytes = SizeOf(field.dtype)};
  int64_t dense_stride = shape.run_bytes;
  for (const Axis& axis : std::views::reverse(field.axes)) {
    const bool contiguous = shape.run_bytes == dense_stride && axis.stride == dense_stride;
    if (contiguous) shape.run_bytes *= axis.size;
    std::vector<RowShape::Run> runs;
    for (int64_t i = 0; i < (contiguous ? 1 : axis.size); ++i) {
      for (const RowShape::Run& inner : shape.runs) {
        runs.push_back(
            {inner.offset + i * axis.stride, inner.index + (axis.begin + i) * dense_stride});
      }
    }
    shape.runs = std::move(runs);
    dense_stride *= axis.total;
  }
  return shape;
}

// Where a rank keeps one position of a request.
struct Slot {
  int64_t position = 0;
  int64_t page = 0;
  int64_t row = 0;
};

std::vector<Slot> LiveSlots(const Group& group, const Selection& selection) {
  if (group.state) {
    const int32_t slot = *selection.state_slot;
    return {{selection.tokens, slot / group.page_size, slot % group.page_size}};
  }
  const std::vector<int32_t>& pages = selection.group_pages.at(group.name);
  const int64_t dead = group.window > 0 ? std::max<int64_t>(selection.tokens - group.window, 0) : 0;
  const auto [ranks, rank, interleave] = group.shard;
  const int64_t step = group.tokens_per_slot;
  std::vector<Slot> slots;
  for (int64_t t = dead / step * step; t + step <= selection.tokens; t += step) {
    if (t / interleave % ranks != rank) continue;
    const int64_t local = (t / interleave / ranks * interleave + t % interleave) / step;
    slots.push_back({t, pages.at(local / group.page_size), local % group.page_size});
  }
  return slots;
}

// One thread's part of the work.
struct Share {
  // Where it begins and ends among `items`.
  std::pair<size_t, size_t> Of(size_t items) const {
    return {items * index / count, items * (index + 1) / count};
  }

  unsigned index = 0;
  unsigned count = 1;
};

int64_t SumOverShares(unsigned threads, const std::function<int64_t(Share)>& work) {
  std::vector<std::future<int64_t>> others;
  for (unsigned i = 1; i < threads; ++i) {
    others.push_back(std::async(std::launch::async, work, Share{i, threads}));
  }
  int64_t sum = work({0, threads});
  for (std::future<int64_t>& other : others) sum += other.get();
  return sum;
}

}  // namespace

template <typename Visitor>
int64_t Checker::SumOverRuns(int64_t request, const Selection& selection, Visitor visit) {
  int64_t total = 0;
  for (const Group& group : layout_.groups) {
    const std::vector<Slot> slots = LiveSlots(group, selection);
    const auto& buffers = group.state ? buffers_.state : buffers_.kv;
    for (const Field& field : group.fields) {
      const RowShape shape = ShapeOf(field);
      const uint64_t field_hash = Mix(Mix(Mix(0, request), group.name), field.name);
      total += SumOverShares(threads_, [&](Share share) {
        int64_t sum = 0;
        for (auto [i, end] = share.Of(field.planes.size() * slots.size()); i < end; ++i) {
          const Plane& plane = field.planes[i / slots.size()];
          const Slot& slot = slots[i % slots.size()];
          const uint64_t row_hash = Mix(Mix(field_hash, plane.layer), slot.position);
          const int64_t row =
              plane.offset + slot.page * field.page_stride + slot.row * field.slot_stride;
          for (const RowShape::Run& run : shape.runs) {
            sum += visit(row_hash, run.index,
                         buffers[plane.buffer].subspan(row + run.offset, shape.run_bytes));
          }
        }
        return sum;
      });
    }
  }
  return total;
}

template <typename Visitor>
int64_t Checker::SumOverBlocks(Visitor visit) {
  return SumOverShares(threads_, [&](Share share) {
    int64_t sum = 0;
    for (const auto* list : {&buffers_.kv, &buffers_.state}) {
      for (std::span<uint8_t> buffer : *list) {
        for (auto [at, end] = share.Of(buffer.size()); at < end; at += kBlockBytes) {
          sum += visit(buffer.subspan(at, std::min(kBlockBytes, end - at)));
        }
      }
    }
    return sum;
  });
}

Checker::Checker(Layout layout, HostBuffers buffers, Background background, unsigned threads)
    : layout_(std::move(layout)),
      buffers_(std::move(buffers)),
      background_(static_cast<uint8_t>(background)),
      threads_(threads) {
  SumOverBlocks([&](std::span<uint8_t> block) {
    std::memset(block.data(), background_, block.size());
    return 0;
  });
}

void Checker::Fill(int64_t request, const Selection& selection) {
  SumOverRuns(request, selection, [](uint64_t row_hash, uint64_t index, std::span<uint8_t> run) {
    Generate(row_hash, index, run);
    return 0;
  });
}

int64_t Checker::VerifyAndErase(int64_t request, const Selection& selection) {
  const auto verify = [&](uint64_t row_hash, uint64_t index, std::span<uint8_t> run) {
    int64_t wrong = 0;
    Block expected;
    for (size_t at = 0; at < run.size(); at += kBlockBytes) {
      const std::span<uint8_t> block = run.subspan(at, std::min(kBlockBytes, run.size() - at));
      Generate(row_hash, index + at, std::span(expected).first(block.size()));
      wrong += CountDifferences(block, expected);
      std::memset(block.data(), background_, block.size());
    }
    return wrong;
  };
  return SumOverRuns(request, selection, verify);
}

int64_t Checker::SweepStrays() {
  Block expected;
  expected.fill(background_);
  return SumOverBlocks([&](std::span<uint8_t> block) {
    const int64_t found = CountDifferences(block, expected);
    if (found > 0) std::memset(block.data(), background_, block.size());
    return found;
  });
}

}  // namespace kvhaul::cli
