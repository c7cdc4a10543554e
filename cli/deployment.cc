#include "cli/deployment.h"

#include <utility>

#include "cli/text.h"

namespace kvhaul::cli {
namespace {

Result<Model> LoadModel(std::string_view text) { return Model::Load(std::string(text)); }

}  // namespace

std::vector<Flag> Deployment::ModelFlags() {
  const auto dtypes = OneOf<std::optional<DType>>({{"auto", std::nullopt},
                                                   {"bf16", DType::kBf16},
                                                   {"fp16", DType::kFp16},
                                                   {"fp8", DType::kFp8E4m3},
                                                   {"fp4", DType::kFp4x2}});
  return {
      {"--model", "MODEL", "A config.json, a folder that holds one, demo-hybrid or demo-gqa",
       Into(&model, LoadModel)},
      {"--kv-dtype", "TYPE", "auto (the model's), bf16, fp16, fp8 or fp4", Into(&kv_dtype, dtypes)},
  };
}

std::vector<Flag> Deployment::Flags() {
  std::vector<Flag> flags = ModelFlags();
  flags.push_back(
      {"--prefill", "SIDE",
       "Any of tp=1,pp=1,cp=1,interleave=1,page=16,format=layer-first and memory=host|pinned|cuda",
       Into(&prefill, Side::Parse)});
  flags.push_back(
      {"--decode", "SIDE", "The same, for the decode side", Into(&decode, Side::Parse)});
  return flags;
}

Result<std::vector<Layout>> Deployment::Layouts(Role role, const PoolSize& size) const {
  const Side& spec = side(role);
  LayoutOptions options = {.tp = spec.tp,
                           .pp = spec.pp,
                           .cp = spec.cp,
                           .cp_interleave = spec.interleave,
                           .page_size = spec.page,
                           .state_slots = size.state_slots,
                           .format = spec.format,
                           .kv_dtype = kv_dtype};
  for (const auto& [group, pages] : size.pages) options.groups[group].pages = pages;

  std::vector<Layout> layouts;
  for (options.rank = 0; options.rank < spec.ranks(); ++options.rank) {
    Result<Layout> layout = Layout::ForModel(model, options);
    if (!layout.ok()) return Within(layout.status(), "the ", RoleName(role), " side");
    layouts.push_back(*std::move(layout));
  }
  return layouts;
}

Result<Layout> Deployment::Unsharded() const {
  return Layout::ForModel(
      model, {.page_size = prefill.page, .format = prefill.format, .kv_dtype = kv_dtype});
}

}  // namespace kvhaul::cli
