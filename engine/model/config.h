// Typed access to the JSON of a config. Every error names the key and shows its value.

#ifndef KVHAUL_ENGINE_MODEL_CONFIG_H_
#define KVHAUL_ENGINE_MODEL_CONFIG_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "engine/status.h"
#include "nlohmann/json_fwd.hpp"

namespace kvhaul::engine {

inline constexpr size_t kMaxConfigBytes = size_t{16} << 20;
inline constexpr int kMaxConfigDepth = 64;
inline constexpr int kMaxConfigSize = 1 << 20;  // A count of heads, or of elements.

// The spellings of one key, with spaces between them. "a.b" is the member b of the object a.
using Key = std::string_view;

std::vector<std::string_view> SpellingsOf(Key key);

// A JSON value, and where in the document it lies. A member that is null counts as missing.
class Config {
 public:
  // Reads an object as Python writes it, with bare Infinity and NaN.
  static absl::StatusOr<Config> Parse(std::string_view text);

  // This value, as a type.
  absl::StatusOr<int> AsInt(int min, int max) const;
  absl::StatusOr<std::string> AsText() const;
  // One entry for each layer: the elements of a list, or the characters of a string.
  absl::StatusOr<std::vector<Config>> AsList() const;
  absl::StatusOr<std::vector<std::pair<std::string, Config>>> AsObject() const;

  // Whether it equals this JSON literal. 1.0 equals 1.
  bool Is(std::string_view literal) const;
  // False for the ways in which configs turn a feature off: false, 0, -1, "", [] and {}.
  bool IsOn() const;

  // The first spelling that is present, or that is present and on.
  std::optional<Config> Find(Key key) const;
  std::optional<Config> FindOn(Key key) const;

  // These refuse spellings that disagree. A key without a fallback must be present.
  absl::StatusOr<Config> Get(Key key) const;
  absl::StatusOr<int> Size(Key key, std::optional<int> fallback = {},
                           int max = kMaxConfigSize) const;
  absl::StatusOr<bool> Flag(Key key, bool fallback) const;

  // Such as: text_config.head_dim is "wide".
  std::string Describe() const;
  const std::string& path() const { return path_; }

  template <typename... Parts>
  absl::Status Refuse(const Parts&... why) const {
    return Invalid(Describe(), ": ", why...);
  }

 private:
  Config(std::shared_ptr<const nlohmann::json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}

  std::string PathOf(std::string_view member) const;

  std::shared_ptr<const nlohmann::json> value_;  // Keeps the whole document alive.
  std::string path_;                             // Empty for the document itself.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_MODEL_CONFIG_H_
