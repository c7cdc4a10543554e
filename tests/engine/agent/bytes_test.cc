// Awkward shapes put every byte in its place, and wrong ones write nothing.

#include <algorithm>
#include <set>

#include "tests/engine/agent/instance.h"
#include "tests/support/ports.h"

namespace kvhaul::test {
namespace {

using testing::Each;

class OnEachPath : public testing::TestWithParam<Way> {
 protected:
  void SetUp() override {
    if (GetParam().backing == Backing::kDevice && GpuCount() == 0) GTEST_SKIP() << "no GPU";
    if (direct() && RdmaHost() == nullptr) GTEST_SKIP() << kNoRdmaHost;
  }

  static bool direct() { return GetParam().path == Path::kDirect; }

  static Instance Make(InstanceOptions options = {}) {
    options.agent.path = GetParam().path;
    if (direct()) options.agent.listen = std::string(RdmaHost()) + ":0";
    options.backing = GetParam().backing;
    return Instance(std::move(options));
  }

  // Returns the bytes that arrived.
  static int64_t ExpectMove(Instance from, Instance to, const Request& request = {1, 100}) {
    int64_t bytes = 0;
    std::set<Path> paths;
    for (const Transfer& receive : Move(from, to, request)) {
      for (const PathStats& stats : receive.stats().paths) paths.insert(stats.path);
      bytes += receive.stats().bytes;
    }
    if (direct()) paths.erase(Path::kStaged);  // Even if forced, it stages the shortest runs.
    EXPECT_THAT(paths, testing::ElementsAre(GetParam().path));
    return bytes;
  }
};

class Disagreement : public OnEachPath {
 protected:
  static void ExpectRefusal(Instance from, Instance to, const std::string& message,
                            const Request& sent = {1, 40}) {
    const std::vector<Transfer> sends = from.Send(sent);
    EXPECT_THAT(Ends(to.Receive(from, {1, 40})), Each(Is(Code::kFailedPrecondition, message)));
    EXPECT_THAT(Ends(sends), Each(Is(Code::kFailedPrecondition, message)));
    EXPECT_TRUE(to.IsUnchanged());
  }

  Model other_ = TinyHybrid();
};

TEST_P(Disagreement, InTheModel) {
  other_.name = "tuned";
  ExpectRefusal(Make(), Make({other_}),
                R"(the model is "tiny-hybrid" at the source but "tuned" at the destination)");
}

TEST_P(Disagreement, InTheType) {
  ExpectRefusal(Make(), Make({.layout = {.kv_dtype = DType::kFp16}}),
                R"(field "key": the type is bf16 at the source but fp16 at the destination)");
}

TEST_P(Disagreement, InAnFp8Scale) {
  ExpectRefusal(Make({.layout = {.kv_dtype = DType::kFp8E4m3, .value_scales = {1, 1, 1, 0.5}}}),
                Make({.layout = {.kv_dtype = DType::kFp8E4m3, .value_scales = {1, 1, 1, 0.25}}}),
                R"(field "value": the FP8 scale of layer 3 is 0.5 at the source but 0.25 at)");
}

TEST_P(Disagreement, InTheHeadSize) {
  other_.attention[0].key_size = 32;
  ExpectRefusal(Make({.layout = {.tp = 2}}), Make({other_}),
                "[channel 64, head 4] at the source but [channel 32, head 4] at the destination");
}

TEST_P(Disagreement, InTheLayers) {
  other_.layers = 5;
  ExpectRefusal(Make(), Make({other_}), "layers is 4 at the source but 5 at the destination");
}

TEST_P(Disagreement, InTheTokens) {
  ExpectRefusal(Make(), Make(), "tokens is 41 at the source but 40 at the destination", {1, 41});
}

TEST_P(Disagreement, SourcesDoNotCoverTheHeads) {
  Instance half = Make();
  half->cache.emplace(half->agent, *Layout::ForModel(other_, {.tp = 2, .pages = 8}));
  ExpectRefusal(std::move(half), Make(), "head 2:4, channel 0:64] of layer 1, but no source rank");
}

TEST_P(Disagreement, SourcesDoNotCoverTheTokens) {
  ExpectRefusal(Make(), Make(), "leaves out 16 tokens, but the destination has only 0",
                {.id = 1, .tokens = 40, .prefix = 16});
}

class Sharding : public OnEachPath {};

TEST_P(Sharding, FewerKvHeadsThanRanks) {
  Model model = TinyHybrid();
  model.attention[0].heads = 2;
  EXPECT_EQ(ExpectMove(Make({model, {.tp = 4}}), Make({model})),
            Layout::ForModel(model)->RequestBytes(100));
  ExpectMove(Make({model}), Make({model, {.tp = 4}}));
}

TEST_P(Sharding, ConvSectionsAreSplitEachOnItsOwn) {
  ExpectMove(Make({.layout = {.tp = 2}}),
             Make({.layout = {.tp = 4, .format = "vllm-hnd", .transpose_ssm = true}}));
}

TEST_P(Sharding, UnevenStages) {
  ExpectMove(Make({.layout = {.pp = 3}}), Make({.layout = {.pp = 2, .stage_layers = {3, 1}}}));
}

TEST_P(Sharding, StagesWithNoAttentionLayer) {
  ExpectMove(Make({.layout = {.pp = 2, .stage_layers = {1, 3}}}), Make({.layout = {.pp = 4}}));
}

TEST_P(Sharding, RanksWithNothingToSendFinishAtOnce) {
  const Model mla{.name = "mla", .layers = 1, .attention = {{.layers = {0}, .latent_size = 64}}};
  Instance prefill = Make({mla, {.tp = 3}});
  Instance decode = Make({mla});
  const Request request{1, 100};
  // The one rank that is needed cannot end before its attachment is set.
  std::vector<Transfer> sends = prefill.Send(request, {.late_attachment = true});
  const Transfer receive = decode->Receive(prefill[0], request);
  const auto is_done = [](const Transfer& send) { return send.Poll().has_value(); };
  ASSERT_TRUE(Eventually([&] { return std::ranges::count_if(sends, is_done) == 2; }));

  EXPECT_THAT(std::ranges::find_if_not(sends, is_done)->SetAttachment(""), IsOk());
  EXPECT_THAT(End(receive), IsOk());
  EXPECT_THAT(Ends(sends), Each(IsOk()));
  EXPECT_TRUE(decode.Gained(request));
}

class TokenRange : public OnEachPath {
 protected:
  static void ExpectExactly(int64_t tokens, int64_t prefix) {
    const Layout layout = *Layout::ForModel(TinyHybrid());
    EXPECT_EQ(ExpectMove(Make(), Make({.layout = {.page_size = 24, .format = "flashinfer-hnd"}}),
                         {1, tokens, prefix}),
              (tokens - prefix) * layout.BytesPerToken() + layout.StateBytes());
  }
};

TEST_P(TokenRange, LastPagePartlyFilled) { ExpectExactly(49, 0); }
TEST_P(TokenRange, PrefixEndsInTheMiddleOfAPage) { ExpectExactly(96, 37); }
TEST_P(TokenRange, WholePromptIsCached) { ExpectExactly(50, 50); }
TEST_P(TokenRange, OneToken) { ExpectExactly(1, 0); }

class BadCall : public OnEachPath {
 protected:
  Status Send(const Selection& selection) {
    return prefill_->agent.Send("bad", prefill_->cache->pool(), selection).status();
  }
  Status Receive(const Selection& selection) {
    const Peer& peer = decode_->PeerAt(prefill_[0]);
    return decode_->agent.Receive(peer, "request-1", decode_->cache->pool(), selection).status();
  }
  void ExpectBothRefuse(const Selection& selection, const std::string& message) {
    EXPECT_THAT(Send(selection), Is(Code::kInvalidArgument, message));
    EXPECT_THAT(Receive(selection), Is(Code::kInvalidArgument, message));
  }

  // A refused call has written nothing, and has not used up the offer.
  void TearDown() override {
    EXPECT_THAT(End(decode_->Receive(prefill_[0], request_)), IsOk());
    EXPECT_THAT(End(offer_), IsOk());
    EXPECT_TRUE(decode_.Gained(request_));
  }

  Instance prefill_ = Make();
  Instance decode_ = Make();
  Request request_{1, 32};
  Transfer offer_ = prefill_->Send(request_);
};

TEST_P(BadCall, NegativePageId) {
  ExpectBothRefuse({.tokens = 32, .pages = {0, -1}, .state_slot = 0},
                   "page id -1 at index 1 is out of range");
}

TEST_P(BadCall, IdsOutOfRange) {
  const auto end = static_cast<int32_t>(decode_->cache->pool().layout().groups[0].pages);
  EXPECT_THAT(Receive({.tokens = 32, .pages = {end, 0}, .state_slot = 0}),
              Is(Code::kInvalidArgument, "the pool has " + std::to_string(end) + " pages"));
  ExpectBothRefuse({.tokens = 32, .pages = {0, 1}, .state_slot = 8},
                   "slot id 8 at index 0 is out of range: the pool has 8 slots");
}

TEST_P(BadCall, PageTwiceInADestination) {
  const Selection twice{.tokens = 32, .pages = {3, 3}, .state_slot = 0};
  EXPECT_THAT(Receive(twice), Is(Code::kInvalidArgument, "page id 3 is in the destination twice"));
  EXPECT_THAT(Send(twice), IsOk());
}

TEST_P(BadCall, TableTooShort) {
  ExpectBothRefuse({.tokens = 32, .pages = {0}, .state_slot = 0},
                   "32 tokens need 2 pages, but it has 1");
  ExpectBothRefuse({.tokens = 32, .pages = {0, 1}}, "no state slot");
}

TEST_P(BadCall, BufferShorterThanItsLayout) {
  const Pool& pool = decode_->cache->pool();
  Buffers kv = pool.kv_buffers();
  const size_t needed = kv.lengths[2]--;
  EXPECT_THAT(decode_->agent.Register(pool.layout(), kv, pool.state_buffers()).status(),
              Is(Code::kInvalidArgument, "KV buffer 2 is too short", std::to_string(needed - 1),
                 std::to_string(needed)));
}

auto BothPaths() {
  return testing::Values(Way{"mapped", Path::kMapped}, Way{"staged", Path::kStaged});
}
auto OnSpecialHardware() {
  return testing::Values(Way{"direct", Path::kDirect},
                         Way{"CudaMapped", Path::kMapped, Backing::kDevice},
                         Way{"CudaStaged", Path::kStaged, Backing::kDevice});
}
constexpr testing::PrintToStringParamName kByName;
INSTANTIATE_TEST_SUITE_P(Case7, Disagreement, BothPaths(), kByName);
INSTANTIATE_TEST_SUITE_P(Case8, Sharding, BothPaths(), kByName);
INSTANTIATE_TEST_SUITE_P(Case8Hardware, Sharding, OnSpecialHardware(), kByName);
INSTANTIATE_TEST_SUITE_P(Case9, TokenRange, BothPaths(), kByName);
INSTANTIATE_TEST_SUITE_P(Case11, BadCall, BothPaths(), kByName);

}  // namespace
}  // namespace kvhaul::test
