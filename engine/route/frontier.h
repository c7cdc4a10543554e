#ifndef KVHAUL_ENGINE_ROUTE_FRONTIER_H_
#define KVHAUL_ENGINE_ROUTE_FRONTIER_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "engine/layout/rows.h"

namespace kvhaul::engine {

// The first `tokens` tokens are final in the first `layers` layers.
struct Step {
  int layers = 0;
  int64_t tokens = 0;
};

// How much of a request has been published. It only grows, and is a staircase, since prefill
// finishes each token in the lower layers first.
class Frontier {
 public:
  // Some layers, which have gone from `tokens.begin`, or kNoTokens, to `tokens.end`.
  struct Gain {
    Range layers;
    Range tokens;
  };

  int64_t TokensOf(int layer) const {
    const auto step = steps_.upper_bound(layer);
    return step == steps_.end() ? kNoTokens : step->second;
  }

  std::vector<Step> steps() const {
    std::vector<Step> steps;
    steps.reserve(steps_.size());
    for (const auto& [layers, tokens] : steps_) steps.push_back({layers, tokens});
    return steps;
  }

  // Returns what is new, so nothing is ever returned twice.
  std::vector<Gain> Advance(Step step) {
    std::vector<Gain> gains;
    for (int layer = 0; layer < step.layers;) {
      const auto next = steps_.upper_bound(layer);
      const int end = next == steps_.end() ? step.layers : std::min(next->first, step.layers);
      if (TokensOf(layer) < step.tokens)
        gains.push_back({{layer, end}, {TokensOf(layer), step.tokens}});
      layer = end;
    }
    if (gains.empty()) return gains;
    std::erase_if(steps_, [&](const auto& old) {
      return old.first <= step.layers && old.second <= step.tokens;
    });
    steps_[step.layers] = step.tokens;
    return gains;
  }

 private:
  std::map<int, int64_t> steps_;  // Tokens by layers; the more layers, the fewer tokens.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROUTE_FRONTIER_H_
