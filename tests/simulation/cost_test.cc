// Rule 3: cost follows bytes, not fragments.

#include "gtest/gtest.h"
#include "tests/simulation/cluster.h"

namespace kvhaul::simulation {
namespace {

struct Cost {
  int64_t fragments = 0;
  int64_t messages = 0;
  int64_t control_bytes = 0;
};

// Of a second request, of 1 MiB, which finds the link up and the route known.
Cost CostOfRequest(Path path, const std::string& receivers_format) {
  constexpr int64_t kTokens = 64;
  Cost cost;
  World world(/*seed=*/0);
  Cluster cluster(
      world,
      {.model = {.name = "many heads",
                 .layers = 2,
                 .attention = {{.layers = {0, 1}, .heads = 64, .key_size = 32, .value_size = 32}}},
       .instances = {{.formats = {"vllm-nhd"}}, {.formats = {receivers_format}, .path = path}},
       .one_machine = true,
       .rdma = true,
       .longest_request = kTokens});
  cluster.network().AddTap([&](const Process&, int, const std::string& bytes) {
    wire::Envelope envelope;
    ASSERT_TRUE(envelope.ParseFromString(bytes));
    cost.messages += envelope.messages_size();
    cost.control_bytes += bytes.size();
  });
  for (const char* key : {"first", "second"}) {
    cost = {};
    world.Count("fragments", 0);
    const int64_t before = world.tally().at("fragments");
    cluster.Start({.key = {key}, .tokens = kTokens, .plain = true});
    world.RunUntil("the request has moved", [&] { return cluster.Idle(); });
    cost.fragments = world.tally().at("fragments") - before;
  }
  EXPECT_EQ(world.violation(), "");
  EXPECT_EQ(world.tally().at(absl::StrCat(NameOf(path), " path")), 2);
  return cost;
}

class CostTest : public testing::TestWithParam<Path> {};

TEST_P(CostTest, ControlTrafficDoesNotGrowWithFragments) {
  const Cost whole_pages = CostOfRequest(GetParam(), "vllm-nhd");
  const Cost single_heads = CostOfRequest(GetParam(), "vllm-hnd");
  ASSERT_GE(single_heads.fragments, 100 * whole_pages.fragments);
  EXPECT_EQ(single_heads.messages, whole_pages.messages);
  EXPECT_LE(single_heads.control_bytes, whole_pages.control_bytes + 16);  // Envelopes vary.
  EXPECT_LT(single_heads.control_bytes, 512) << "a request carries a layout or a route";
}

INSTANTIATE_TEST_SUITE_P(Paths, CostTest,
                         testing::Values(Path::kMapped, Path::kDirect, Path::kStaged),
                         [](const auto& path) { return std::string(NameOf(path.param)); });

}  // namespace
}  // namespace kvhaul::simulation
