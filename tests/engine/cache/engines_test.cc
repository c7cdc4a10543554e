// What serving engines do with their own kernels today: the eleven kvcacheio operations, and
// HiSparse.

#include <cstring>

#include "tests/engine/cache/shadow.h"
#include "tests/support/contents.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {
namespace {

using Ids = std::vector<int64_t>;

constexpr int kDepth = 3;
constexpr int kLayerId = 1;
constexpr int kPages = 5;
constexpr int kPageSize = 4;
constexpr int kHeads = 2;
constexpr int kHeadBytes = 48;

enum class Tensor : uint8_t {
  kOneLayer,  // [T, H, D]
  kTable,     // The same for each layer, behind a table of addresses.
  kList,      // The same, as a list of tensors.
  kPageFirst,
  kPageHead
};

struct Operation {
  const char* name;
  Tensor from;
  Tensor to;
  bool mla = false;
};

using enum Tensor;
constexpr Operation kOperations[] = {{"per_layer", kOneLayer, kOneLayer},
                                     {"per_layer_pf_lf", kPageFirst, kOneLayer},
                                     {"per_layer_ph_lf", kPageHead, kOneLayer},
                                     {"all_layer", kTable, kTable},
                                     {"all_layer_lf_pf", kTable, kPageFirst},
                                     {"all_layer_lf_ph", kTable, kPageHead},
                                     {"per_layer_mla", kOneLayer, kOneLayer, true},
                                     {"per_layer_mla_pf_lf", kPageFirst, kOneLayer, true},
                                     {"all_layer_mla", kTable, kTable, true},
                                     {"all_layer_mla_lf_pf", kTable, kPageFirst, true},
                                     {"direct", kList, kList}};

// One side of an operation, as the engine holds it.
class Tensors {
 public:
  Tensors(Tensor kind, bool mla, bool on_gpu, uint64_t seed)
      : kind_(kind),
        heads_(mla ? 1 : kHeads),
        own_(LayoutOf(kind, mla), MemoryOf(kind, on_gpu), seed) {
    if (kind != kTable) return;
    const std::vector<void*>& buffers = own_.pool.kv_buffers().data_ptrs;
    std::vector<uint64_t> addresses[2];
    for (size_t i = 0; i < buffers.size(); ++i)
      addresses[i / kDepth].push_back(reinterpret_cast<uint64_t>(buffers[i]));
    for (const auto& part : addresses) tables_.emplace_back(part, on_gpu);
  }

  Pool Wrap() const {
    if (tables_.empty()) return *Pool::Wrap(own_.image.layout, own_.pool.kv_buffers());
    return *Pool::WrapAddresses(own_.image.layout, *own_.pool.memory(), tables_[0].span(),
                                tables_[1].span());
  }

  // From the tensors' shapes alone. `part` is 0 for keys and 1 for values.
  char* Head(int part, int layer, int64_t slot, int head) {
    std::vector<std::vector<char>>& kv = own_.image.kv;
    if (kind_ == kPageFirst)
      return &kv[part][((slot * kDepth + layer) * heads_ + head) * kHeadBytes];
    if (kind_ == kPageHead) {
      return &kv[part]
                [(((slot / kPageSize * heads_ + head) * kPageSize + slot % kPageSize) * kDepth +
                  layer) *
                 kHeadBytes];
    }
    return &kv[kind_ == kOneLayer ? part : part * kDepth + layer]
              [(slot * heads_ + head) * kHeadBytes];
  }

  int heads() const { return heads_; }
  const Shadow& shadow() const { return own_; }

 private:
  static Memory MemoryOf(Tensor kind, bool on_gpu) {
    if (!on_gpu) return Memory::kHost;
    return kind == kPageFirst || kind == kPageHead ? Memory::kPinned : Memory::kDevice;
  }

  static Layout LayoutOf(Tensor kind, bool mla) {
    Model::Attention attention = {
        .heads = kHeads, .key_size = kHeadBytes, .value_size = kHeadBytes};
    if (mla) attention = {.latent_size = kHeadBytes};
    attention.layers = kind == kOneLayer ? std::vector{kLayerId} : std::vector{0, 1, 2};
    LayoutOptions options = {.page_size = kPageSize, .pages = kPages, .kv_dtype = DType::kUint8};
    if (kind == kPageFirst) options.format = "page-first";
    if (kind == kPageHead) options.format = "page-head";
    return *Layout::ForModel({.layers = kDepth, .attention = {attention}}, options);
  }

  Tensor kind_;
  int heads_;
  Shadow own_;
  std::vector<Table<uint64_t>> tables_;
};

void CheckOperation(const Operation& operation, bool on_gpu) {
  SCOPED_TRACE(operation.name);
  Tensors from(operation.from, operation.mla, on_gpu, 1);
  Tensors to(operation.to, operation.mla, on_gpu, 2);
  const Ids from_slots = {4, 5, 6, 7, 19, 0, 13, 2};
  const Ids to_slots = {12, 13, 14, 15, 3, 18, 1, 9};
  const Table<int64_t> source(from_slots, on_gpu);
  const Table<int64_t> destination(to_slots, on_gpu);
  const Table<int32_t> skipped({0}, on_gpu);

  EXPECT_THAT(Copy(from.Wrap(), Indices{source.span()}, to.Wrap(), Indices{destination.span()},
                   {.method = operation.to == kList ? CopyMethod::kEngine : CopyMethod::kKernel,
                    .block_quota = 2,
                    .skipped = skipped.data()}),
              IsOk());

  for (int layer = 0; layer < kDepth; ++layer) {
    if (operation.to == kOneLayer && layer != kLayerId) continue;
    for (int part = 0; part < (operation.mla ? 1 : 2); ++part) {
      for (size_t i = 0; i < to_slots.size(); ++i) {
        for (int head = 0; head < to.heads(); ++head) {
          std::memcpy(to.Head(part, layer, to_slots[i], head),
                      from.Head(part, layer, from_slots[i], head), kHeadBytes);
        }
      }
    }
  }
  EXPECT_TRUE(to.shadow().IsAsExpected());
  EXPECT_EQ(skipped.front(), 0);
}

TEST(Kvcacheio, EachOperationIsOneCopy) {
  for (const Operation& operation : kOperations) CheckOperation(operation, /*on_gpu=*/false);
}

TEST(CudaKvcacheio, EachOperationIsOneCopy) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  for (const Operation& operation : kOperations) CheckOperation(operation, /*on_gpu=*/true);
}

TEST(Kvcacheio, TablesOfAddressesMustFitTheLayout) {
  const uint64_t addresses[] = {4096, 8192, 0};
  Model model = TinyHybrid();
  EXPECT_THAT(Pool::WrapAddresses(*Layout::ForModel(model), Memory::kHost, addresses).status(),
              Is(Code::kInvalidArgument, "no state"));
  model.recurrent.clear();
  const Layout layout = *Layout::ForModel(model);
  EXPECT_THAT(Pool::WrapAddresses(layout, Memory::kHost, addresses).status(),
              Is(Code::kInvalidArgument, "4 KV buffers", "3 addresses"));
  EXPECT_THAT(Pool::WrapAddresses(layout, Memory::kHost, addresses, {addresses, 1}).status(),
              Is(Code::kInvalidArgument, "buffer 2 is null"));
}

void CheckHiSparse(bool on_gpu) {
  const Memory device = on_gpu ? Memory::kDevice : Memory::kHost;
  Model model = {
      .layers = 2,
      .attention = {{.layers = {0, 1}, .latent_size = 128, .rope_size = 16, .sparse = true},
                    {.name = "index", .layers = {0, 1}, .index_size = 128}}};
  Agent prefill = *Agent::Create();
  const Shadow source(
      *prefill.Allocate(*Layout::ForModel(model, {.page_size = 8, .pages = 4}), device), 1);

  // Decode's rows lie on the host, and its larger index on the device.
  const Layout layout =
      *Layout::ForModel(model, {.page_size = 4, .pages = 6, .groups = {{"index", {.pages = 12}}}});
  Buffers buffers = ShapeOfBuffers(layout, false);
  std::vector<Block> blocks;
  for (size_t i = 0; i < buffers.lengths.size(); ++i) {
    const Memory memory = i < 2 && on_gpu ? Memory::kPinned : device;
    buffers.data_ptrs[i] = blocks.emplace_back(BlockIn(memory, buffers.lengths[i])).get();
  }
  Agent decode = *Agent::Create();
  Shadow both(*decode.Register(layout, buffers), 2);
  const Selection sent = {.tokens = 11, .pages = {3, 1}};
  const Selection received = {
      .tokens = 11, .pages = {5, 0, 2}, .group_pages = {{"index", {11, 7, 9}}}};
  const Transfer send = *prefill.Send("request", source.pool, sent);
  EXPECT_THAT(
      End(*decode.Receive(*decode.Connect(prefill.address()), "request", both.pool, received)),
      IsOk());
  EXPECT_THAT(End(send), IsOk());
  both.image.Take(source.image, sent, received);
  EXPECT_TRUE(both.IsAsExpected());

  // One layer's chosen rows go to a small buffer, where a table says that their logical slots lie.
  model.attention.pop_back();
  Shadow buffer(*Layout::ForModel(model, {.page_size = 1, .pages = 4}), device, 3);
  const Ids host_slots = {21, 2, 8};
  Ids places(48, -1);
  places[45] = 3;
  places[30] = 0;
  places[36] = 1;
  const Table<int64_t> rows(host_slots, on_gpu);
  const Table<int64_t> logical({45, 30, 36}, on_gpu);
  const Table<int64_t> map(places, on_gpu);
  const Table<int32_t> skipped({0}, on_gpu);
  EXPECT_THAT(
      Copy(both.pool, Indices{rows.span()}, buffer.pool, {.ids = logical.span(), .map = map.span()},
           {.groups = {"full"}, .first_layer = 1, .layer_count = 1, .skipped = skipped.data()}),
      IsOk());
  buffer.image.Take(both.image, "full", host_slots, Ids{3, 0, 1}, 1, 2);
  EXPECT_TRUE(buffer.IsAsExpected());
  EXPECT_EQ(skipped.front(), 0);
}

TEST(HiSparse, OneReceiveFillsRowsAndIndexAndAMapPlacesThem) { CheckHiSparse(/*on_gpu=*/false); }

TEST(CudaHiSparse, OneReceiveFillsRowsAndIndexAndAMapPlacesThem) {
  if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  CheckHiSparse(/*on_gpu=*/true);
}

}  // namespace
}  // namespace kvhaul::test
