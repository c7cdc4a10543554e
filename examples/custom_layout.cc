// Moves a cache that no config describes. The sender fuses keys and values in the last axis and
// pads its pages; the receiver keeps them apart, head by head, in pages of another size.

#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

#include "kvhaul/kvhaul.h"

namespace {

constexpr int kLayers = 2;
constexpr int kHeads = 3;
constexpr int kChannels = 8;
constexpr int kTokens = 10;

// Each layer is one buffer of [page 6][slot 4][head][key, then value], and 64 B end each page.
struct FusedPage {
  uint16_t data[4][kHeads][2][kChannels];
  char padding[64];
};

// One buffer of [page 2][layer][key, then value][head][slot 8][channel].
struct SplitPage {
  uint16_t data[kLayers][2][kHeads][8][kChannels];
};

constexpr int64_t kHeadBytes = kChannels * sizeof(uint16_t);

kvhaul::Field MakeField(int part, int64_t page_stride, int64_t slot_stride, int64_t head_stride) {
  return {.name = part == 0 ? "key" : "value",
          .dtype = kvhaul::DType::kFp16,
          .page_stride = page_stride,
          .slot_stride = slot_stride,
          .axes = {{.name = "head", .total = kHeads, .stride = head_stride},
                   {.name = "channel", .total = kChannels, .stride = sizeof(uint16_t)}}};
}

kvhaul::Layout FusedLayout(int64_t pages) {
  kvhaul::Group group{.name = "attention", .pages = pages, .page_size = 4};
  for (const int part : {0, 1}) {
    auto field = MakeField(part, sizeof(FusedPage), kHeads * 2 * kHeadBytes, 2 * kHeadBytes);
    for (int layer = 0; layer < kLayers; ++layer) {
      field.planes.push_back({.layer = layer, .buffer = layer, .offset = part * kHeadBytes});
    }
    group.fields.push_back(field);
  }
  return {.model = "custom", .layers = kLayers, .groups = {group}};
}

kvhaul::Layout SplitLayout(int64_t pages) {
  kvhaul::Group group{.name = "attention", .pages = pages, .page_size = 8};
  for (const int part : {0, 1}) {
    auto field = MakeField(part, sizeof(SplitPage), kHeadBytes, 8 * kHeadBytes);
    for (int layer = 0; layer < kLayers; ++layer) {
      field.planes.push_back(
          {.layer = layer, .buffer = 0, .offset = (2 * layer + part) * kHeads * 8 * kHeadBytes});
    }
    group.fields.push_back(field);
  }
  return {.model = "custom", .layers = kLayers, .groups = {group}};
}

template <typename Page, size_t kPages>
void Describe(Page (&buffer)[kPages], kvhaul::Buffers& buffers) {
  buffers.data_ptrs.push_back(buffer);
  buffers.lengths.push_back(sizeof(buffer));
  buffers.item_sizes.push_back(sizeof(Page));
}

// Calls `visit` with the channels of each head, as they lie on the two sides.
void ForEachHead(auto& fused, const std::vector<int32_t>& from, auto& split,
                 const std::vector<int32_t>& to, auto visit) {
  for (int layer = 0; layer < kLayers; ++layer) {
    for (int token = 0; token < kTokens; ++token) {
      for (int head = 0; head < kHeads; ++head) {
        for (const int part : {0, 1}) {
          visit(fused[layer][from[token / 4]].data[token % 4][head][part],
                split[to[token / 8]].data[layer][part][head][token % 8]);
        }
      }
    }
  }
}

}  // namespace

int main() {
  FusedPage fused[kLayers][6] = {};
  SplitPage split[2] = {};
  const std::vector<int32_t> from = {5, 0, 3};
  const std::vector<int32_t> to = {1, 0};
  uint16_t next = 1;
  ForEachHead(fused, from, split, to, [&](uint16_t* sent, const uint16_t*) {
    std::iota(sent, sent + kChannels, next);
    next += kChannels;
  });

  kvhaul::Buffers fused_buffers;
  for (auto& layer : fused) Describe(layer, fused_buffers);
  auto prefill = kvhaul::Agent::Create();
  auto source = prefill->Register(FusedLayout(6), fused_buffers);
  auto send = prefill->Send("req-1", *source, {.tokens = kTokens, .pages = from});

  kvhaul::Buffers split_buffers;
  Describe(split, split_buffers);
  auto decode = kvhaul::Agent::Create();
  auto pool = decode->Register(SplitLayout(2), split_buffers);
  auto peer = decode->Connect(prefill->address());
  auto receive = decode->Receive(*peer, "req-1", *pool, {.tokens = kTokens, .pages = to});
  if (const kvhaul::Status status = receive->Wait(); !status.ok()) kvhaul::Die(status);

  int wrong = 0;
  ForEachHead(fused, from, split, to, [&](const uint16_t* sent, const uint16_t* received) {
    for (int channel = 0; channel < kChannels; ++channel)
      wrong += sent[channel] != received[channel];
  });
  std::cout << source->ToString() << pool->ToString() << receive->stats().bytes
            << " bytes arrived; " << wrong << " values are wrong\n";
  return wrong == 0 && send->Wait().ok() ? 0 : 1;
}
