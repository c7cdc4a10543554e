#include "cli/copy/cases.h"

#include <array>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kvhaul::cli {
namespace {

constexpr Direction kOnDevice = {"d2d", Memory::kDevice, Memory::kDevice};
constexpr Direction kToHost = {"d2h", Memory::kDevice, Memory::kPinned};
constexpr Direction kFromHost = {"h2d", Memory::kPinned, Memory::kDevice};
constexpr Direction kOnHost = {"h2h", Memory::kHost, Memory::kHost};
constexpr std::array kDirections = {kToHost, kOnDevice, kFromHost, kOnHost};

constexpr std::array kDeviceQuotas = {2, 16, 264};
constexpr std::array kBusQuotas = {2, 8, 16};

constexpr std::array<std::string_view, 10> kFormats = {
    "layer-first", "page-first",     "page-first-direct", "page-head",   "vllm-nhd",
    "vllm-hnd",    "flashinfer-nhd", "flashinfer-hnd",    "cross-layer", "trtllm"};
constexpr int kFormatPageSize = 16;

std::vector<int> Layers(int count) {
  std::vector<int> layers(count);
  std::iota(layers.begin(), layers.end(), 0);
  return layers;
}

CopyCase Rows(std::string name, int64_t row_bytes, Model::Attention attention) {
  constexpr int kLayers = 32;
  attention.layers = Layers(kLayers);
  return {.name = std::move(name),
          .model = {.name = "bench copy", .layers = kLayers, .attention = {std::move(attention)}},
          .row_bytes = row_bytes};
}

CopyCase Heads(std::string name, int heads) {
  return Rows(std::move(name), int64_t{heads} * 256,
              {.heads = heads, .key_size = 128, .value_size = 128});
}

CopyCase StateSlot() {
  constexpr int kLayers = 36;
  const Model::Recurrent ssm = {
      .layers = Layers(kLayers), .heads = 32, .rows = 128, .columns = 128};
  return {.name = "state",
          .model = {.name = "bench copy", .layers = kLayers, .recurrent = {ssm}},
          .row_bytes = 2 << 20};
}

CopyCase& Add(CopyCase base, const Direction& direction, std::string_view variant,
              std::vector<CopyCase>& cases) {
  base.name = absl::StrCat(direction.name, "/", base.name, "/", variant);
  base.direction = direction;
  return cases.emplace_back(std::move(base));
}

void AddPlain(const CopyCase& rows, const Direction& direction, std::vector<CopyCase>& cases) {
  Add(rows, direction, "shuffled", cases);
  if (!direction.on_gpu()) return;
  const bool on_device = direction.from == direction.to;
  if (on_device) {
    Add(rows, direction, "gather", cases).to.shuffled = false;
    Add(rows, direction, "scatter", cases).from.shuffled = false;
  }
  for (const int blocks : on_device ? kDeviceQuotas : kBusQuotas) {
    Add(rows, direction, absl::StrCat("blocks-", blocks), cases).blocks = blocks;
  }
}

void AddFormats(CopyCase rows, const Direction& direction, std::vector<CopyCase>& cases) {
  rows.page_size = kFormatPageSize;
  for (const std::string_view format : kFormats) {
    Add(rows, direction, absl::StrCat("to-", format), cases).to.format = format;
  }
  for (const std::string_view format : kFormats) {
    Add(rows, direction, absl::StrCat("from-", format), cases).from.format = format;
  }
}

void AddMirror(const CopyCase& rows, std::vector<CopyCase>& cases) {
  for (const Direction& direction : {kToHost, kOnHost}) {
    Add(rows, direction, "backup", cases).call = CopyCase::Call::kBackup;
  }
  for (const Direction& direction : {kFromHost, kOnHost}) {
    Add(rows, direction, "reload", cases).call = CopyCase::Call::kReload;
  }
}

}  // namespace

std::vector<CopyCase> CopyCases(bool with_gpu) {
  const CopyCase small = Heads("256B", 1);
  const CopyCase latent = Rows("1152B", 1152, {.latent_size = 512, .rope_size = 64});
  const CopyCase medium = Heads("2KiB", 8);
  const CopyCase large = Heads("32KiB", 128);

  std::vector<CopyCase> cases;
  for (const CopyCase& rows : {small, latent, medium, large}) {
    for (const Direction& direction : kDirections) AddPlain(rows, direction, cases);
  }
  for (const Direction& direction : kDirections) Add(StateSlot(), direction, "slot", cases);
  AddFormats(small, kOnDevice, cases);
  for (const Direction& direction : {kOnDevice, kToHost, kFromHost}) {
    AddFormats(medium, direction, cases);
  }
  for (const CopyCase& rows : {small, medium, StateSlot()}) AddMirror(rows, cases);
  if (!with_gpu) std::erase_if(cases, [](const CopyCase& copy) { return copy.direction.on_gpu(); });
  return cases;
}

}  // namespace kvhaul::cli
