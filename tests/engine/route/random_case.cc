#include "tests/engine/route/random_case.h"

#include <map>

#include "tests/engine/route/random_pool.h"

namespace kvhaul::testing {
namespace {

class CaseMaker {
 public:
  explicit CaseMaker(Dice& dice) : dice_(dice) {}

  Case Make() {
    tokens_ = dice_.OneIn(8) ? dice_.Between(0, 1) : dice_.Between(2, 24);
    ratio_ = dice_.OneIn(5) ? dice_.Between(2, 4) : 1;
    model_.layers = dice_.Between(1, 5);
    from_ = Parallelism();
    to_ = Parallelism();
    AddGroups();
    const int prefix = dice_.OneIn(2) ? 0 : dice_.Between(0, tokens_ / ratio_);
    const int sender_prefix = dice_.OneIn(2) ? 0 : dice_.Between(0, prefix);
    case_.source = MakeInstance(from_, sender_prefix * ratio_, "from ");
    case_.destination = MakeInstance(to_, prefix * ratio_, "to ");

    Note("0 tokens", tokens_ == 0);
    Note("1 token", tokens_ == 1);
    Note("whole prompt cached", tokens_ != 0 && prefix * ratio_ == tokens_);
    Note("sender prefix below the receiver's", 0 < sender_prefix && sender_prefix < prefix);
    Note("cp on one side", (from_.cp > 1) != (to_.cp > 1));
    const bool cp_on_both = from_.cp > 1 && to_.cp > 1;
    Note("cp of different widths", cp_on_both && from_.cp != to_.cp);
    Note("cp of different interleaves", cp_on_both && from_.cp_interleave != to_.cp_interleave);
    return std::move(case_);
  }

 private:
  void Note(const std::string& feature, bool reached = true) {
    if (reached) case_.features.insert(feature);
  }

  LayoutOptions Parallelism() {
    LayoutOptions options;
    options.tp = dice_.Pick<int>({1, 1, 2, 2, 3, 4, 6, 8});
    do {
      options.cp = dice_.Between(1, options.tp);
    } while (options.tp % options.cp != 0);
    if (dice_.OneIn(3)) options.cp = 1;
    options.cp_interleave = ratio_ * dice_.Between(1, 4);
    options.pp = dice_.OneIn(2) ? 1 : dice_.Between(1, std::min(model_.layers, 3));
    if (dice_.OneIn(2)) {
      options.stage_layers.assign(options.pp, 1);
      for (int i = options.pp; i < model_.layers; ++i) {
        ++options.stage_layers[dice_.Between(0, options.pp - 1)];
      }
      const auto [least, most] = std::ranges::minmax(options.stage_layers);
      Note("uneven stages", most - least > 1);
    }
    return options;
  }

  // A number of heads that both sides can split.
  int Heads(int from_ways, int to_ways) {
    std::vector<int> counts = {1, 2, 3, 4, 6, 8, 12, 24};
    for (const int ways : {from_ways, to_ways}) {
      std::erase_if(counts, [&](int heads) { return heads % ways != 0 && ways % heads != 0; });
    }
    const int heads = dice_.Pick(counts);
    const auto [fewer, more] = std::minmax(from_ways, to_ways);
    Note(from_ways < to_ways ? "tp up" : "tp down", fewer != more && heads >= more);
    Note("tp ratio not whole", more % fewer != 0 && heads >= more);
    Note("more ranks than heads", heads < more);
    return heads;
  }

  void AddGroups() {
    const int count = dice_.Between(1, std::min(model_.layers, 3));
    std::vector<int> owners(model_.layers);  // `count` stands for no group.
    for (int layer = 0; layer < model_.layers; ++layer) {
      owners[layer] = layer < count ? layer : dice_.Between(0, count);
      Note("a layer with no cache", owners[layer] == count);
    }
    dice_.Shuffle(owners);
    std::map<int, std::vector<int>> layers;
    for (int layer = 0; layer < model_.layers; ++layer) layers[owners[layer]].push_back(layer);
    for (int i = 0; i < count; ++i) {
      const std::string name = "group" + std::to_string(i);
      if (dice_.OneIn(4)) {
        AddRecurrent({.name = name, .layers = layers[i]});
      } else {
        AddAttention({.name = name, .layers = layers[i]});
      }
    }
    Note("hybrid", !model_.attention.empty() && !model_.recurrent.empty());
    Note("types differ by group", std::ranges::any_of(dtypes_, [&](const auto& entry) {
           return entry.second != dtypes_.begin()->second;
         }));
  }

  void AddAttention(Model::Attention attention) {
    auto dtype = dice_.Pick<DType>({DType::kBf16, DType::kBf16, DType::kFp16, DType::kFp32,
                                    DType::kFp8E4m3, DType::kFp8E5m2, DType::kFp4x2});
    const auto channels = [&] {
      return dtype == DType::kFp4x2 ? 16 * dice_.Between(1, 2) : dice_.Pick<int>({1, 2, 3, 4, 8});
    };
    if (dice_.OneIn(4)) attention.window = dice_.Between(1, 12);
    if (dice_.OneIn(2)) attention.tokens_per_slot = ratio_;
    if (dice_.OneIn(10)) {
      if (dice_.OneIn(2)) dtype = DType::kFp8E4m3;
      attention.sparse = true;
      attention.latent_size = dtype == DType::kFp8E4m3 ? 128 : channels();
      attention.rope_size = channels();
      model_.attention.push_back(
          {.name = attention.name + "_index", .layers = attention.layers, .index_size = 8});
      Note(dtype == DType::kFp8E4m3 ? "sparse MLA in FP8" : "sparse MLA");
    } else if (dice_.OneIn(5)) {
      attention.latent_size = channels();
      attention.rope_size = channels();
      Note(dtype == DType::kFp4x2 ? "MLA in FP4" : "MLA");
    } else {
      attention.heads = Heads(from_.tp / from_.cp, to_.tp / to_.cp);
      attention.key_size = channels();
      attention.value_size = dice_.OneIn(2) ? attention.key_size : channels();
      if (dice_.OneIn(6)) attention.label_size = dice_.Between(1, 3);
      Note("unequal K and V", attention.key_size != attention.value_size);
      Note("labels", attention.label_size != 0);
    }
    Note(std::string(NameOf(dtype)));
    Note("window", attention.window != 0 && attention.window < tokens_);
    Note("compressed", attention.tokens_per_slot > 1);
    dtypes_[attention.name] = dtype;
    model_.attention.push_back(std::move(attention));
  }

  void AddRecurrent(Model::Recurrent state) {
    state.heads = Heads(from_.tp, to_.tp);
    state.rows = dice_.Between(1, 4);
    state.columns = dice_.Between(1, 4);
    state.conv_steps = dice_.Between(1, 3);
    state.ssm_dtype = dice_.Pick<DType>({DType::kFp32, DType::kBf16});
    const int groups = Heads(from_.tp, to_.tp);
    if (dice_.OneIn(2)) {
      state.conv = {{"x", state.heads, state.rows},
                    {"B", groups, state.columns},
                    {"C", groups, state.columns}};
      Note("Mamba-2");
    } else {
      state.conv = {
          {"q", groups, state.rows}, {"k", groups, state.rows}, {"v", state.heads, state.columns}};
      Note("Gated DeltaNet");
    }
    model_.recurrent.push_back(std::move(state));
  }

  std::string Format() {
    return dice_.Pick<std::string>({"layer-first", "page-first", "page-first-direct", "page-head",
                                    "vllm-nhd", "vllm-hnd", "flashinfer-nhd", "flashinfer-hnd",
                                    "cross-layer", "trtllm"});
  }

  int PageSize() { return dice_.Pick<int>({1, 2, 3, 4, 5, 8, 16}); }
  int Pages(int page_size) { return tokens_ / page_size + dice_.Between(1, 2); }

  Instance MakeInstance(LayoutOptions options, int prefix, const std::string& side) {
    options.format = Format();
    options.page_size = PageSize();
    options.pages = Pages(options.page_size);
    options.state_slots = dice_.Between(1, 3);
    options.transpose_ssm = dice_.OneIn(2);
    for (const auto& [name, dtype] : dtypes_) {
      GroupOptions& own = options.groups[name];
      own.kv_dtype = dtype;
      if (dice_.OneIn(4)) own.format = Format();
      if (dice_.OneIn(4)) own.pages = Pages(own.page_size.emplace(PageSize()));
    }
    Instance instance;
    for (options.rank = 0; options.rank < options.tp * options.pp; ++options.rank) {
      Layout layout = *Layout::ForModel(model_, options);
      if (options.rank == 0) NoteGroups(layout, prefix, side);
      AddRandomRank(std::move(layout), {.tokens = tokens_, .prefix = prefix}, dice_, instance,
                    case_.features);
    }
    return instance;
  }

  void NoteGroups(const Layout& layout, int prefix, const std::string& side) {
    for (const Group& group : layout.groups) {
      if (group.state) {
        const std::vector<Axis>& conv = group.fields.front().axes;
        const std::vector<Axis>& ssm = group.fields.back().axes;
        Note(side + "conv by channel", conv[0].stride > conv[1].stride);
        Note(side + "conv by step", conv[0].stride < conv[1].stride);
        Note(side + "transposed ssm", ssm[1].stride < ssm[2].stride);
        continue;
      }
      Note(side + group.format);
      Note(side + "a prefix that ends mid-page",
           prefix < tokens_ && prefix / group.tokens_per_slot % group.page_size != 0);
      Note("formats differ by group", group.format != layout.groups[0].format);
      Note("page sizes differ by group", group.page_size != layout.groups[0].page_size);
    }
  }

  Dice& dice_;
  Case case_;
  Model model_;
  std::map<std::string, DType> dtypes_;  // By group.
  LayoutOptions from_;
  LayoutOptions to_;
  int tokens_ = 0;
  int ratio_ = 1;  // Of compressed groups.
};

}  // namespace

Case RandomCase(Dice& dice) { return CaseMaker(dice).Make(); }

}  // namespace kvhaul::testing
