#include "tests/simulation/deployment.h"

namespace kvhaul::simulation {
namespace {

Model RandomModel(int channels, Dice& dice) {
  Model model{.name = "tiny", .layers = static_cast<int>(dice.Between(2, 3))};
  Model::Attention full{.layers = {1}};
  if (dice.OneIn(4)) {
    full.latent_size = channels;
    full.rope_size = 2;
  } else {
    full.heads = dice.Pick({1, 2, 4});
    full.key_size = full.value_size = channels;
  }
  if (model.layers == 3) full.layers.push_back(2);
  switch (dice.Below(3)) {
    case 0:
      full.layers.insert(full.layers.begin(), 0);
      break;
    case 1:
      model.attention.push_back({.name = "sliding",
                                 .layers = {0},
                                 .heads = 2,
                                 .key_size = channels,
                                 .value_size = 1,
                                 .window = dice.Between(1, 6)});
      break;
    default:
      model.recurrent.push_back({.layers = {0},
                                 .conv = {{"x", 4, 2}, {"b", 2, 1}},
                                 .conv_steps = 2,
                                 .heads = 4,
                                 .rows = 2,
                                 .columns = 3});
  }
  model.attention.push_back(std::move(full));
  return model;
}

Instance RandomInstance(const Deployment& deployment, Dice& dice) {
  Instance instance{
      .tp = dice.Pick({1, 1, 2, 2, 4}),
      .formats = {"layer-first", "page-first", "page-first-direct", "page-head", "vllm-nhd",
                  "vllm-hnd", "flashinfer-nhd", "flashinfer-hnd", "cross-layer", "trtllm"},
      .page_sizes = {1, 2, 3, 4},
      .checksums = dice.OneIn(3) ? Checksums::kAlways : Checksums::kStaged};
  if (instance.tp < 4 && dice.OneIn(3)) instance.pp = 2;
  if (instance.tp > 1 && dice.OneIn(4)) instance.cp = 2;

  instance.memory = dice.Pick({Memory::kHost, Memory::kDevice});
  instance.path = dice.Pick({Path::kAuto, Path::kAuto, Path::kStaged});
  // Only a GPU can map both kinds of memory.
  if (deployment.one_machine && instance.memory == Memory::kDevice && dice.OneIn(2)) {
    instance.path = Path::kMapped;
  }
  if (deployment.rdma && !dice.OneIn(4)) instance.path = Path::kDirect;
  return instance;
}

}  // namespace

Deployment RandomDeployment(Dice& dice) {
  Deployment deployment{.one_machine = dice.OneIn(2), .rdma = dice.OneIn(3), .longest_request = 9};
  // The direct path leaves runs of under 64 bytes to the staged one.
  const int channels = deployment.rdma ? 32 : dice.Between(1, 4);
  deployment.model = RandomModel(channels, dice);
  deployment.chunk_limit = channels * dice.Pick({8, 32, 32, 128, 1024});
  for (int count = dice.OneIn(3) ? 3 : 2; count > 0; --count) {
    deployment.instances.push_back(RandomInstance(deployment, dice));
  }
  return deployment;
}

Layout RandomLayout(const Deployment& deployment, const Instance& instance, int rank, Dice& dice) {
  const int page_size = dice.Among(instance.page_sizes);
  const int64_t pages = (deployment.longest_request + page_size - 1) / page_size;
  return *Layout::ForModel(deployment.model, {.tp = instance.tp,
                                              .pp = instance.pp,
                                              .cp = instance.cp,
                                              .rank = rank,
                                              .page_size = page_size,
                                              .pages = kRequestsInPool * pages,
                                              .state_slots = kRequestsInPool,
                                              .format = dice.Among(instance.formats),
                                              .transpose_ssm = dice.OneIn(2)});
}

}  // namespace kvhaul::simulation
