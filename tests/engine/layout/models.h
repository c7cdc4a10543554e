// Small models with a different length for each axis, so that a swap of two shows.

#ifndef KVHAUL_TESTS_ENGINE_LAYOUT_MODELS_H_
#define KVHAUL_TESTS_ENGINE_LAYOUT_MODELS_H_

#include <gmock/gmock.h>

#include <numeric>
#include <string>
#include <vector>

#include "kvhaul/layout.h"

namespace kvhaul::testing {

inline Model OneGroup(Model::Attention attention, int layers = 3) {
  attention.layers.resize(layers);
  std::iota(attention.layers.begin(), attention.layers.end(), 0);
  return {.name = "tiny", .layers = layers, .attention = {attention}};
}

inline Model Gqa(int heads = 4) {
  return OneGroup({.heads = heads, .key_size = 32, .value_size = 32});
}

inline Model Mla() { return OneGroup({.latent_size = 512, .rope_size = 64}); }

// Attention in layer 1, and Mamba-2 with two groups around it.
inline Model Hybrid() {
  return {.name = "hybrid",
          .layers = 3,
          .attention = {{.layers = {1}, .heads = 4, .key_size = 32, .value_size = 32}},
          .recurrent = {{.layers = {0, 2},
                         .conv = {{"conv_x", 8, 5}, {"conv_b", 2, 7}, {"conv_c", 2, 7}},
                         .conv_steps = 3,
                         .heads = 8,
                         .rows = 5,
                         .columns = 7}}};
}

inline ::testing::Matcher<Status> Fails(Code code, const std::string& text) {
  return ::testing::AllOf(::testing::Property(&Status::code, code),
                          ::testing::Property(&Status::message, ::testing::HasSubstr(text)));
}

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_ENGINE_LAYOUT_MODELS_H_
