#include "kvhaul/rows.h"

#include <cmath>
#include <numeric>

#include "gtest/gtest.h"
#include "kernels/rows/rows_cpu.h"
#include "tests/engine/rows/reference.h"
#include "tests/engine/rows/rig.h"
#include "tests/support/dice.h"

namespace kvhaul::test {
namespace {

using enum DType;
using Slots = std::vector<int64_t>;

constexpr int kLayer = 1;
constexpr const char* kFormats[] = {
    "layer-first", "page-first",     "page-first-direct", "page-head",   "vllm-nhd",
    "vllm-hnd",    "flashinfer-nhd", "flashinfer-hnd",    "cross-layer", "trtllm"};

Model ModelOf(Model::Attention attention) {
  attention.layers = {0, 1, 2};
  return {.name = "rows", .layers = 3, .attention = {attention}};
}
Model Gqa() { return ModelOf({.heads = 3, .key_size = 48, .value_size = 32, .label_size = 5}); }
Model Mla() { return ModelOf({.latent_size = 512, .rope_size = 64}); }
Model SparseMla() { return ModelOf({.latent_size = 512, .rope_size = 64, .sparse = true}); }
Model Index(int size = 128) { return ModelOf({.index_size = size}); }
Model OneHead(int size) { return ModelOf({.key_size = size, .value_size = 16}); }

Layout LayoutOf(const Model& model, DType dtype, const std::string& format = "layer-first",
                int64_t pages = 5) {
  return *Layout::ForModel(model, {.page_size = 4,
                                   .pages = pages,
                                   .format = format,
                                   .kv_dtype = dtype,
                                   .key_scales = {9, 0.3F, 9},
                                   .value_scales = {9, 1.7F, 9}});
}

Slots FirstSlots(int64_t count) {
  Slots slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

// Stretches of 16 differ widely in size, and some are zeros of both signs.
Numbers RandomNumbers(int64_t count, Dice& dice) {
  Numbers numbers;
  float unit = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (i % 16 == 0) unit = dice.OneIn(6) ? 0 : std::ldexp(1.F, dice.Between(-28, -8));
    numbers.push_back(dice.Between(-1000000, 1000000) * unit);
  }
  return numbers;
}

Numbers EveryValueOf(DType dtype) {
  Bytes bytes;
  for (int bits = 0; bits < 65536; ++bits) {
    bytes.push_back(bits % 256);
    bytes.push_back(bits / 256);
  }
  return Unpack(dtype, bytes);
}

testing::AssertionResult Worked(const Status& status) {
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status.message();
}

testing::AssertionResult Refused(const Status& status, const std::string& phrase) {
  if (status.code() == Code::kInvalidArgument && status.message().find(phrase) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << status.ToString();
}

// A field, how the reference encodes it, and the widths of the parts that make its row.
struct Subject {
  int64_t width() const { return std::accumulate(widths.begin(), widths.end(), int64_t{0}); }
  std::string scales() const {
    if (codec.kind == Codec::kFp4) return field + "_scale";
    return codec.kind == Codec::kIndex ? "index_scale" : "";
  }

  std::string field;
  Codec codec;
  std::vector<int64_t> widths;
};

// Matrices with a gap after each row.
struct Matrices {
  static constexpr int kGap = 12;

  Matrices(const Subject& subject, DType dtype, std::span<const float> numbers) {
    const int64_t rows = numbers.size() / subject.width();
    int64_t column = 0;
    for (const int64_t width : subject.widths) {
      starts.push_back(bytes.size());
      for (int64_t row = 0; row < rows; ++row) {
        const Bytes packed = Pack(dtype, numbers.subspan(row * subject.width() + column, width));
        bytes.insert(bytes.end(), packed.begin(), packed.end());
        bytes.insert(bytes.end(), kGap, 0xA5);
      }
      shapes.push_back({nullptr, dtype, width, width * SizeOf(dtype) + kGap});
      column += width;
    }
  }

  template <typename Part>
  std::vector<Part> In(Array<uint8_t>& array) const {
    std::vector<Part> parts(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
      parts[i] = {array.data() + starts[i], shapes[i].dtype, shapes[i].width, shapes[i].stride};
    }
    return parts;
  }

  Bytes bytes;
  std::vector<size_t> starts;
  std::vector<Values> shapes;
};

// The parameter is whether the pool and the values are on the GPU.
class RowsTest : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (GetParam() && GpuCount() == 0) GTEST_SKIP() << "no GPU";
  }

  static void CheckWrite(Rig& rig, const Subject& subject, DType dtype, const Slots& slots,
                         const Numbers& numbers) {
    const Numbers exact = Unpack(dtype, Pack(dtype, numbers));
    for (size_t i = 0; i < slots.size(); ++i) {
      const StoredRow row =
          subject.codec.Store(std::span(exact).subspan(i * subject.width(), subject.width()));
      rig.Want(subject.field, kLayer, slots[i], row.data);
      if (!row.scales.empty()) rig.Want(subject.scales(), kLayer, slots[i], row.scales);
    }
    const Matrices matrices(subject, dtype, exact);
    Array values(matrices.bytes, GetParam());
    ASSERT_TRUE(Worked(
        WriteRows(rig.pool(), subject.field, kLayer, {slots}, matrices.In<ConstValues>(values))));
    EXPECT_TRUE(rig.IsAsWanted()) << "after a write from " << NameOf(dtype);
  }

  static void CheckRead(Rig& rig, const Subject& subject, DType dtype, const Slots& slots) {
    Numbers numbers;
    for (const int64_t slot : slots) {
      StoredRow row{rig.Wanted(subject.field, kLayer, slot)};
      if (!subject.scales().empty()) row.scales = rig.Wanted(subject.scales(), kLayer, slot);
      for (const float number : subject.codec.Load(row)) numbers.push_back(number);
    }
    const Matrices before(subject, dtype, Numbers(numbers.size(), 77));
    Array values(before.bytes, GetParam());
    ASSERT_TRUE(
        Worked(ReadRows(rig.pool(), subject.field, kLayer, {slots}, before.In<Values>(values))));
    EXPECT_TRUE(SameBytes(values.Get(), Matrices(subject, dtype, numbers).bytes))
        << "in a read to " << NameOf(dtype);
    EXPECT_TRUE(rig.IsAsWanted()) << "after a read";
  }

  void CheckRandomRows(const Layout& layout, const Subject& subject) {
    Rig rig(layout, GetParam());
    const Slots slots = {19, 0, 6, 7, 13};
    for (const DType dtype : {kBf16, kFp16, kFp32}) {
      CheckWrite(rig, subject, dtype, slots, RandomNumbers(slots.size() * subject.width(), dice_));
      for (const DType to : {kBf16, kFp16, kFp32}) CheckRead(rig, subject, to, slots);
    }
  }

  void CheckEveryFormat(const Model& model, DType dtype, const Subject& subject) {
    for (const char* format : kFormats) {
      SCOPED_TRACE(subject.field + " of " + std::string(NameOf(dtype)) + " in " + format);
      CheckRandomRows(LayoutOf(model, dtype, format), subject);
    }
  }

  // Every 16-bit pattern, in order and then in blocks of strangers.
  void CheckEveryInput(const Model& model, DType stored, const Subject& subject, DType dtype) {
    const Slots slots = FirstSlots((65536 + subject.width() - 1) / subject.width());
    Rig rig(LayoutOf(model, stored, "layer-first", slots.size() / 4 + 1), GetParam());
    Numbers numbers = EveryValueOf(dtype);
    numbers.resize(slots.size() * subject.width());
    for (int round = 0; round < 2; ++round) {
      CheckWrite(rig, subject, dtype, slots, numbers);
      CheckRead(rig, subject, dtype, slots);
      for (float& number : numbers) std::swap(number, dice_.Among(numbers));
    }
  }

  Dice dice_{7};
};

TEST_P(RowsTest, CastsHeadsAndLabelsInEveryFormat) {
  // The layout has scales for every type, and only FP8 keys and values may use them.
  for (const DType dtype : {kBf16, kFp16, kFp32}) {
    CheckEveryFormat(Gqa(), dtype, {"key", {.dtype = dtype}, {144}});
  }
  CheckEveryFormat(Gqa(), kFp8E4m3, {"key", {.dtype = kFp8E4m3, .scale = 0.3F}, {144}});
  CheckEveryFormat(Gqa(), kFp8E5m2, {"value", {.dtype = kFp8E5m2, .scale = 1.7F}, {96}});
  CheckEveryFormat(Gqa(), kFp8E4m3, {"label", {.dtype = kFp8E4m3}, {15}});
  CheckEveryFormat(Gqa(), kFp4x2, {"label", {.dtype = kBf16}, {15}});
}

TEST_P(RowsTest, QuantisesFp4HeadsInEveryFormat) {
  CheckEveryFormat(Gqa(), kFp4x2, {"key", {Codec::kFp4}, {144}});
  CheckEveryFormat(Gqa(), kFp4x2, {"value", {Codec::kFp4}, {96}});
}

TEST_P(RowsTest, TakesMlaInTwoParts) {
  CheckEveryFormat(Mla(), kBf16, {"latent", {.dtype = kBf16}, {512, 64}});
  CheckEveryFormat(Mla(), kFp8E4m3, {"latent", {.dtype = kFp8E4m3, .scale = 0.3F}, {512, 64}});
  CheckEveryFormat(Mla(), kFp4x2, {"latent", {Codec::kFp4}, {512, 64}});
}

TEST_P(RowsTest, QuantisesTheSparseRowFromOnePartOrTwo) {
  const Codec sparse{.kind = Codec::kSparse, .latent = 512};
  CheckEveryFormat(SparseMla(), kFp8E4m3, {"latent", sparse, {512, 64}});
  CheckEveryFormat(SparseMla(), kFp8E4m3, {"latent", sparse, {576}});
  CheckRandomRows(LayoutOf(ModelOf({.latent_size = 128, .sparse = true}), kFp8E4m3),
                  {"latent", {.kind = Codec::kSparse, .latent = 128}, {128}});
}

TEST_P(RowsTest, QuantisesIndexKeys) {
  CheckEveryFormat(Index(), kBf16, {"index_key", {Codec::kIndex}, {128}});
  CheckEveryFormat(Index(160), kBf16, {"index_key", {Codec::kIndex}, {160}});
}

TEST_P(RowsTest, FollowsThreeAxesOfTransposedState) {
  const Model model{.layers = 2,
                    .recurrent = {{.layers = {1}, .heads = 3, .rows = 5, .columns = 7}}};
  CheckRandomRows(*Layout::ForModel(model, {.state_slots = 20, .transpose_ssm = true}),
                  {"ssm", {.dtype = kFp32}, {105}});
}

// Rows of 64 make more slots than one launch carries.
TEST_P(RowsTest, CastsEverySixteenBitInput) {
  for (const DType dtype : {kBf16, kFp16}) {
    for (const DType stored : {kBf16, kFp16, kFp32}) {
      CheckEveryInput(OneHead(64), stored, {"key", {.dtype = stored}, {64}}, dtype);
    }
    // A label has the scale 1, so that ties stay ties.
    const Model model = ModelOf({.key_size = 64, .value_size = 16, .label_size = 64});
    for (const DType stored : {kFp8E4m3, kFp8E5m2}) {
      CheckEveryInput(model, stored, {"key", {.dtype = stored, .scale = 0.3F}, {64}}, dtype);
      CheckEveryInput(model, stored, {"label", {.dtype = stored}, {64}}, dtype);
    }
  }
}

TEST_P(RowsTest, QuantisesEverySixteenBitInputInBlocks) {
  const Codec sparse{.kind = Codec::kSparse, .latent = 512};
  for (const DType dtype : {kBf16, kFp16}) {
    CheckEveryInput(OneHead(64), kFp4x2, {"key", {Codec::kFp4}, {64}}, dtype);
    CheckEveryInput(SparseMla(), kFp8E4m3, {"latent", sparse, {512, 64}}, dtype);
  }
}

TEST_P(RowsTest, FindsTheFp4ScaleOfEveryPeak) {
  const Numbers peaks = EveryValueOf(kBf16);
  Numbers numbers(peaks.size() / 2 * 16);
  for (size_t i = 0; i < peaks.size() / 2; ++i) numbers[i * 16 + dice_.Below(16)] = -peaks[i];
  Rig rig(LayoutOf(OneHead(1024), kFp4x2, "layer-first", 128), GetParam());
  CheckWrite(rig, {"key", {Codec::kFp4}, {1024}}, kBf16, FirstSlots(512), numbers);
}

// A fresh pool holds noise, and so every code and every FP4 scale.
TEST_P(RowsTest, ReadsAnyBytes) {
  const auto check = [](const Model& model, DType stored, const Subject& subject) {
    Rig rig(LayoutOf(model, stored, "vllm-hnd", 64), GetParam());
    for (const DType dtype : {kBf16, kFp16, kFp32}) CheckRead(rig, subject, dtype, FirstSlots(256));
  };
  check(Gqa(), kFp8E4m3, {"key", {.dtype = kFp8E4m3, .scale = 0.3F}, {144}});
  check(Gqa(), kFp8E5m2, {"key", {.dtype = kFp8E5m2, .scale = 0.3F}, {144}});
  check(Gqa(), kFp4x2, {"key", {Codec::kFp4}, {144}});
  check(Index(), kBf16, {"index_key", {Codec::kIndex}, {128}});
}

TEST_P(RowsTest, Fp4HasTheseBytesForTiesAndZeros) {
  Rig rig(LayoutOf(OneHead(32), kFp4x2), GetParam());
  Numbers row = {6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -0.25, -5, -0.F, -0.125, 0.24, 4.9, 1, -3};
  row.resize(32, -0.F);
  Array values(Pack(kBf16, row), GetParam());
  ASSERT_TRUE(Worked(WriteRows(rig.pool(), "key", 2, {Slots{9}}, {{values.data(), kBf16, 32}})));
  rig.Want("key", 2, 9, {0x17, 0x32, 0x54, 0x76, 0xF9, 0x80, 0x60, 0xD2, 0, 0, 0, 0, 0, 0, 0, 0});
  rig.Want("key_scale", 2, 9, {127, 94});
  EXPECT_TRUE(rig.IsAsWanted());
}

TEST_P(RowsTest, TheSparseRowHasTheseBytes) {
  Rig rig(LayoutOf(SparseMla(), kFp8E4m3), GetParam());
  Numbers row(576);
  row[5] = -0.F;
  row[128] = -896;
  row[129] = 2;
  row[575] = 1;
  Array values(Pack(kFp16, row), GetParam());
  ASSERT_TRUE(
      Worked(WriteRows(rig.pool(), "latent", 0, {Slots{3}}, {{values.data(), kFp16, 576}})));
  Bytes wanted(656);
  wanted[128] = 0xFE;  // -448
  wanted[129] = 0x38;  // 1
  wanted[519] = 0x40;  // The second scale is 2.
  wanted[654] = 0x80;
  wanted[655] = 0x3F;
  rig.Want("latent", 0, 3, wanted);
  EXPECT_TRUE(rig.IsAsWanted());
}

TEST_P(RowsTest, MovesValuesOfTheFieldsOwnTypeAsTheyAre) {
  struct Part {
    std::string field;
    DType dtype;
    int64_t width;
  };
  const auto check = [&](const Layout& layout, const std::vector<Part>& parts) {
    Rig rig(layout, GetParam());
    const Slots slots = {17, 2, 3};
    std::vector<Array<uint8_t>> given;
    std::vector<Array<uint8_t>> taken;
    std::vector<ConstValues> from;
    std::vector<Values> to;
    for (const auto& [field, dtype, width] : parts) {
      Bytes all;
      for (const int64_t slot : slots) {
        const Bytes row = Noise(width * SizeOf(dtype), dice_);
        rig.Want(field, kLayer, slot, row);
        all.insert(all.end(), row.begin(), row.end());
      }
      from.push_back({given.emplace_back(all, GetParam()).data(), dtype, width});
      to.push_back({taken.emplace_back(Bytes(all.size()), GetParam()).data(), dtype, width});
    }
    ASSERT_TRUE(Worked(WriteRows(rig.pool(), parts[0].field, kLayer, {slots}, from)));
    ASSERT_TRUE(Worked(ReadRows(rig.pool(), parts[0].field, kLayer, {slots}, to)));
    EXPECT_TRUE(rig.IsAsWanted()) << parts[0].field;
    for (size_t i = 0; i < parts.size(); ++i)
      EXPECT_TRUE(SameBytes(taken[i].Get(), given[i].Get()));
  };
  check(LayoutOf(Index(), kBf16), {{"index_key", kFp8E4m3, 128}, {"index_scale", kFp32, 1}});
  check(LayoutOf(Index(), kBf16), {{"index_key", kFp8E4m3, 128}});
  check(LayoutOf(Index(), kBf16), {{"index_scale", kFp32, 1}});
  check(LayoutOf(Gqa(), kFp4x2, "page-head"), {{"key", kFp4x2, 72}, {"key_scale", kUint8, 9}});
  check(LayoutOf(Gqa(), kFp8E5m2, "trtllm"), {{"key", kFp8E5m2, 144}});
  check(LayoutOf(Gqa(), kFp16, "vllm-hnd"), {{"key", kFp16, 144}});
  check(LayoutOf(SparseMla(), kFp8E4m3), {{"latent", kUint8, 656}});
}

// Writes rows of 16 bytes whose every byte is the row's number, counted from 1.
class Marker {
 public:
  explicit Marker(bool on_gpu)
      : rig(LayoutOf(OneHead(16), kFp8E4m3), on_gpu), rows(Rows(), on_gpu) {}

  Status Write(const Indices& slots, const RowOptions& options = {}) {
    return WriteRows(rig.pool(), "key", 0, slots, {{rows.data(), kFp8E4m3, 16}}, options);
  }
  // A row with a negative slot went nowhere.
  testing::AssertionResult Marked(const Slots& slots) {
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] >= 0) rig.Want("key", 0, slots[i], Bytes(16, i + 1));
    }
    return rig.IsAsWanted();
  }

  Rig rig;
  Array<uint8_t> rows;

 private:
  static Bytes Rows() {
    Bytes bytes;
    for (int row = 1; row <= 8; ++row) bytes.insert(bytes.end(), 16, row);
    return bytes;
  }
};

TEST_P(RowsTest, TakesPagesAndALogicalMap) {
  Marker marker(GetParam());
  const Slots map = {9, 8, 7, 6, 19, 0, 11, 3};
  ASSERT_TRUE(Worked(marker.Write({Slots{4, 1}, /*by_page=*/true})));
  EXPECT_TRUE(marker.Marked({16, 17, 18, 19, 4, 5, 6, 7}));
  ASSERT_TRUE(Worked(marker.Write({.ids = Slots{6, 0}, .map = map})));
  EXPECT_TRUE(marker.Marked({11, 9}));
  ASSERT_TRUE(Worked(marker.Write({Slots{1}, /*by_page=*/true, map})));
  EXPECT_TRUE(marker.Marked({19, 0, 11, 3}));
}

TEST_P(RowsTest, AllowsPaddingAndNoRows) {
  Marker marker(GetParam());
  EXPECT_TRUE(Worked(WriteRows(marker.rig.pool(), "key", 0, {}, {{nullptr, kBf16, 16}})));
  ASSERT_TRUE(Worked(marker.Write({Slots{5, 0, 0, 6}})));
  ASSERT_TRUE(Worked(marker.Write({Slots{0}})));
  marker.rig.Want("key", 0, 0, Bytes(16, 1));
  EXPECT_TRUE(marker.Marked({5, -1, -1, 6}));
}

TEST_P(RowsTest, ABadIdOnTheHostChangesNothing) {
  Marker marker(GetParam());
  EXPECT_TRUE(Refused(marker.Write({Slots{1, 20}}), "slot id 20 at index 1 is out of range"));
  EXPECT_TRUE(Refused(marker.Write({Slots{1, -1}}), "slot id -1"));
  EXPECT_TRUE(Refused(marker.Write({Slots{1, 5}, /*by_page=*/true}), "page id 5"));
  EXPECT_TRUE(Refused(marker.Write({.ids = Slots{0, 1}, .map = Slots{3, 20}}), "mapped slot"));
  EXPECT_TRUE(marker.Marked({}));
}

INSTANTIATE_TEST_SUITE_P(Host, RowsTest, testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Cuda, RowsTest, testing::Values(true));

TEST(RowRefusalsTest, NameTheirCauseAndChangeNothing) {
  alignas(4) static constexpr uint8_t kZeros[4096] = {};
  const auto refuses = [](const Layout& layout, const std::string& field, int layer,
                          const std::vector<ConstValues>& parts, const std::string& phrase,
                          size_t shift = 4) {
    Rig rig(layout, /*on_gpu=*/false, shift);
    EXPECT_TRUE(Refused(WriteRows(rig.pool(), field, layer, {Slots{1}}, parts), phrase)) << phrase;
    EXPECT_TRUE(rig.IsAsWanted()) << phrase;
  };
  const auto bf16 = [](int64_t width) { return ConstValues{kZeros, kBf16, width}; };
  const Layout plain = LayoutOf(Gqa(), kBf16);
  refuses(plain, "key", 3, {bf16(144)}, "layer 3 is not among");
  refuses(plain, "key", -1, {bf16(144)}, "layer -1 is not among");
  refuses(*Layout::ForModel(Gqa(), {.pp = 3}), "key", 1, {bf16(144)}, "does not hold layer 1");
  refuses(plain, "latent", 0, {bf16(144)}, "no field");
  refuses(plain, "key", 0, {}, "one or two parts, not 0");
  refuses(plain, "key", 0, {bf16(48), bf16(48), bf16(48)}, "one or two parts, not 3");
  refuses(plain, "key", 0, {bf16(48)}, "a width of 48, but a row has 144");
  refuses(plain, "key", 0, {bf16(145), bf16(-1)}, "a width of -1");
  refuses(plain, "key", 0, {{nullptr, kBf16, 144}}, "null");
  refuses(plain, "key", 0, {{kZeros, kBf16, 144, 144}}, "144 bytes, but a row has 288");
  refuses(plain, "key", 0, {{kZeros, kBf16, 144, 289}}, "aligned to 2");
  refuses(plain, "key", 0, {{kZeros + 2, kFp32, 144}}, "aligned to 4");
  refuses(plain, "key", 0, {{kZeros, kFp8E4m3, 144}}, "does not convert");
  refuses(plain, "key", 0, {bf16(144)}, "pool's rows are not aligned", /*shift=*/1);

  Layout unscaled = LayoutOf(Gqa(), kFp8E4m3);
  unscaled.groups[0].fields[0].planes[0].scale = 0;
  refuses(unscaled, "key", 0, {bf16(144)}, "scale is 0");

  Layout fp4 = LayoutOf(Mla(), kFp4x2);
  refuses(fp4, "latent", 0, {bf16(288)}, "a width of 288, but a row has 576");
  refuses(fp4, "latent", 0, {bf16(520), bf16(56)}, "split a block of 16");
  refuses(fp4, "latent_scale", 0, {bf16(36)}, "does not convert");
  fp4.groups[0].fields[1].axes[0].size = 35;
  refuses(fp4, "latent", 0, {bf16(576)}, "must hold 36 scales");
  fp4.groups[0].fields[1].name = "exponents";
  refuses(fp4, "latent", 0, {bf16(576)}, "FP4 needs its scales");

  const Layout sparse = LayoutOf(SparseMla(), kFp8E4m3);
  refuses(sparse, "latent", 0, {bf16(512)}, "do not make a sparse row of 656 bytes");
  refuses(sparse, "latent", 0, {bf16(64), bf16(512)}, "the latent has 512");
  refuses(sparse, "latent", 0, {bf16(576)}, "elements of 4 bytes", /*shift=*/2);

  const Layout index = LayoutOf(Index(), kBf16);
  refuses(index, "index_key", 0, {{kZeros, kFp8E4m3, 64}, bf16(64)}, "scales of fp32");
  refuses(index, "index_key", 0, {{kZeros, kFp8E4m3, 128}, {kZeros, kFp32, 2}}, "its scales");
}

TEST(RowGroupsTest, AreFoundByFieldAndLayerUnlessTwoFit) {
  const Model model{.layers = 3, .attention = {{"a", {0, 1}, 1, 1, 1}, {"b", {1, 2}, 1, 2, 2}}};
  const Pool pool = *Pool::Allocate(*Layout::ForModel(model), Memory::kHost);
  float row[2];
  const auto read = [&](int layer, int64_t width, const std::string& group = "") {
    return ReadRows(pool, "key", layer, {Slots{0}}, {{row, kFp32, width}}, {.group = group});
  };
  EXPECT_TRUE(Worked(read(0, 1)));
  EXPECT_TRUE(Worked(read(2, 2)));
  EXPECT_TRUE(Worked(read(1, 2, "b")));
  EXPECT_TRUE(Refused(read(1, 2), "set `group`"));
  EXPECT_TRUE(Refused(read(0, 2, "b"), "does not hold layer 0"));
  EXPECT_TRUE(Refused(read(0, 2, "c"), "no group"));
}

// What the GPU does with ids that the host has not seen, run on the CPU.
TEST(RowLookupTest, SkipsAndReportsBadIds) {
  const Slots ids = {2, -1, 4, 0, 1, int64_t{1} << 32, 3};
  const Slots map = {1, 4, 3, -1};
  const Bytes values = {1, 2, 3, 4, 5, 6, 7};
  Bytes slots(4);
  int32_t skipped = 0;
  kernels::RowJob job{.write = true, .rows = 1, .skipped = &skipped};
  job.lookup = {.ids = ids.data(), .map = map.data(), .map_size = 4, .slots = 4};
  job.segments[0].values = {reinterpret_cast<uintptr_t>(values.data()), 1, 1};
  job.segments[0].data = {reinterpret_cast<uintptr_t>(slots.data()), 1};
  kernels::TranscodeOnCpu(job, {});
  EXPECT_EQ(skipped, 0);
  job.rows = ids.size();
  kernels::TranscodeOnCpu(job, {});
  EXPECT_EQ(skipped, 1);
  EXPECT_TRUE(SameBytes(slots, {0, 4, 0, 1}));
}

class CudaRowsTest : public testing::Test {
 protected:
  void SetUp() override {
    if (GpuCount() == 0) GTEST_SKIP() << "no GPU";
  }
};

TEST_F(CudaRowsTest, FollowsIdsOnTheGpuAndSkipsBadOnes) {
  Marker marker(/*on_gpu=*/true);
  Array<int32_t> skipped({0}, /*on_gpu=*/true);
  const RowOptions options{.skipped = skipped.data()};
  Array ids(Slots{1, 0, 3, 2}, /*on_gpu=*/true);
  Array map(Slots{9, 19, 4, 12}, /*on_gpu=*/true);
  ASSERT_TRUE(Worked(marker.Write({.ids = ids.span(), .map = map.span()}, options)));
  ASSERT_TRUE(Worked(marker.Write({ids.span().first(1), /*by_page=*/true}, options)));
  marker.rig.Want("key", 0, 19, Bytes(16, 1));
  marker.rig.Want("key", 0, 9, Bytes(16, 2));
  marker.rig.Want("key", 0, 12, Bytes(16, 3));
  EXPECT_TRUE(marker.Marked({4, 5, 6, 7}));
  EXPECT_EQ(skipped.Get()[0], 0);

  ids.Set({-1, 8, 20, int64_t{1} << 32});
  ASSERT_TRUE(Worked(marker.Write({ids.span()}, options)));
  EXPECT_TRUE(marker.Marked({-1, 8}));
  EXPECT_EQ(skipped.Get()[0], 1);
}

TEST_F(CudaRowsTest, IsCapturedInAGraph) {
  Marker marker(/*on_gpu=*/true);
  Array<int32_t> skipped({0}, /*on_gpu=*/true);
  Array ids(Slots{0, 1}, /*on_gpu=*/true);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  MustWork(cudaStreamCreate(&stream));
  MustWork(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_TRUE(Worked(marker.Write({Slots{10, 11}}, {.stream = stream})));
  EXPECT_TRUE(Worked(marker.Write({ids.span()}, {.stream = stream, .skipped = skipped.data()})));
  MustWork(cudaStreamEndCapture(stream, &graph));
  MustWork(cudaGraphInstantiate(&replay, graph, 0));
  EXPECT_TRUE(marker.Marked({}));

  ids.Set({15, 3});
  MustWork(cudaGraphLaunch(replay, stream));
  marker.rig.Want("key", 0, 10, Bytes(16, 1));
  marker.rig.Want("key", 0, 11, Bytes(16, 2));
  EXPECT_TRUE(marker.Marked({15, 3}));
  MustWork(cudaGraphExecDestroy(replay));
  MustWork(cudaGraphDestroy(graph));
  MustWork(cudaStreamDestroy(stream));
}

TEST_F(CudaRowsTest, ReachesPinnedMemoryAndRefusesWhatItCannotReach) {
  Marker device(/*on_gpu=*/true);
  Marker host(/*on_gpu=*/false);
  const Layout& layout = device.rig.pool().layout();
  const auto write = [](const Pool& pool, Marker& from) {
    return WriteRows(pool, "key", 0, {Slots{0}}, {{from.rows.data(), kFp8E4m3, 16}});
  };
  const Pool pinned = *Pool::Allocate(layout, Memory::kPinned);
  ASSERT_TRUE(Worked(write(pinned, device)));
  MustWork(cudaDeviceSynchronize());
  EXPECT_EQ(static_cast<uint8_t*>(pinned.kv_buffers().data_ptrs[0])[15], 1);

  EXPECT_TRUE(Refused(write(host.rig.pool(), device), "the pool is in host memory"));
  EXPECT_TRUE(Refused(write(device.rig.pool(), host), "the values are in host memory"));
  Array ids(Slots{0}, /*on_gpu=*/true);
  EXPECT_TRUE(Refused(device.Write({ids.span()}), "`skipped`"));
  Array addresses(std::vector<uint64_t>(6), /*on_gpu=*/true);
  EXPECT_TRUE(
      Refused(write(*Pool::WrapAddresses(layout, Memory::kDevice, addresses.span()), device),
              "table of addresses is on the GPU"));
  EXPECT_TRUE(device.Marked({}));
}

}  // namespace
}  // namespace kvhaul::test
