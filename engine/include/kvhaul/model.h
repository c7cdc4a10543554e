#ifndef KVHAUL_MODEL_H_
#define KVHAUL_MODEL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/status.h"

namespace kvhaul {

// kFp4x2 is one byte that holds two E2M1 values.
enum class DType : uint8_t { kUint8, kFp4x2, kFp8E4m3, kFp8E5m2, kFp16, kBf16, kFp32 };

int SizeOf(DType dtype);
std::string_view NameOf(DType dtype);

// What a whole model caches, before any sharding or choice of format. Sizes count elements.
// A layer that has no cache, or reads another layer's, is listed nowhere.
struct Model {
  // Layers that cache a row for each token. Set `key_size` and `value_size`, or `latent_size`,
  // or `index_size`.
  struct Attention {
    std::string name = "full";  // Becomes the name of the group.
    std::vector<int> layers;
    int heads = 1;  // KV heads.
    int key_size = 0;
    int value_size = 0;
    int label_size = 0;   // Double sparsity: heavy channels for each head.
    int latent_size = 0;  // MLA: the row is the latent, then the rotary part.
    int rope_size = 0;
    bool sparse = false;  // Sparse MLA, whose FP8 row carries its own scales.
    int index_size = 0;   // The index of sparse MLA: FP8 keys with an fp32 scale for each 128.
    int64_t window = 0;   // If not 0, only this many of the last tokens are live.
    int tokens_per_slot = 1;

    bool operator==(const Attention&) const = default;
  };

  // A part of the convolution state. Ranks split it by head, apart from the other sections.
  struct ConvSection {
    std::string name;
    int heads = 0;
    int head_size = 0;

    bool operator==(const ConvSection&) const = default;
  };

  // Layers that keep one state for each request: Mamba-2 or Gated DeltaNet.
  struct Recurrent {
    std::string name = "state";
    std::vector<int> layers;
    std::vector<ConvSection> conv;
    int conv_steps = 0;  // The kernel's width, less one.
    int heads = 0;       // The SSM state is [heads, rows, columns].
    int rows = 0;
    int columns = 0;
    DType ssm_dtype = DType::kFp32;

    bool operator==(const Recurrent&) const = default;
  };

  // Reads the text of a Hugging Face config.json. A config whose cache cannot be derived is
  // refused, naming the key.
  static Result<Model> FromConfig(std::string_view json);

  // Reads a config.json, a folder that holds one, or a built-in model: "demo-hybrid", "demo-gqa".
  static Result<Model> Load(const std::string& path_or_name);

  std::string name;  // Peers must agree on it. Put the revision of the weights here.
  int layers = 0;
  DType dtype = DType::kBf16;
  std::vector<Attention> attention;
  std::vector<Recurrent> recurrent;

  bool operator==(const Model&) const = default;
};

}  // namespace kvhaul

#endif  // KVHAUL_MODEL_H_
