#include "engine/model/config.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "engine/limits.h"
#include "nlohmann/json.hpp"

namespace kvhaul::engine {
namespace {

using Json = nlohmann::json;

std::string Shortened(std::string_view text, size_t limit = 60) {
  return absl::StrCat(text.substr(0, limit), text.size() > limit ? "..." : "");
}

// The length of the JSON string at the start of `text`, quotes included.
size_t StringLength(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

size_t NonFiniteLength(std::string_view text) {
  for (std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

// Puts Infinity and NaN in quotes, so that they parse but never pass for a size or for a missing
// key. Also bounds the depth, because comparing and printing values recurse.
absl::StatusOr<std::string> ToStrictJson(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  int depth = 0;
  while (!text.empty()) {
    const char first = text.front();
    if (first == '[' || first == '{') ++depth;
    if (first == ']' || first == '}') --depth;
    if (depth > kMaxConfigDepth) {
      return Invalid("the config is nested more than ", kMaxConfigDepth, " deep");
    }
    std::string_view token = text.substr(0, NonFiniteLength(text));
    if (token.empty()) {
      token = text.substr(0, first == '"' ? StringLength(text) : 1);
      strict.append(token);
    } else {
      absl::StrAppend(&strict, "\"", token, "\"");
    }
    text.remove_prefix(token.size());
  }
  return strict;
}

}  // namespace

std::vector<std::string_view> SpellingsOf(Key key) { return absl::StrSplit(key, ' '); }

absl::StatusOr<Config> Config::Parse(std::string_view text) {
  if (text.size() > kMaxConfigBytes) {
    return Invalid("the config is larger than ", kMaxConfigBytes >> 20, " MiB");
  }
  KVHAUL_ASSIGN_OR_RETURN(const std::string strict, ToStrictJson(text));
  try {
    Config config(std::make_shared<const Json>(Json::parse(strict)), "");
    if (!config.value_->is_object()) return config.Refuse("expected a JSON object");
    return config;
  } catch (const Json::exception& error) {
    // The library's message starts with an id, and may end with any amount of the input.
    const std::pair<std::string_view, std::string_view> id_and_cause =
        absl::StrSplit(error.what(), absl::MaxSplits("] ", 1));
    const std::string_view cause = id_and_cause.second;
    return Invalid("the config is not JSON in UTF-8: ",
                   Shortened(cause.substr(0, cause.find("; last read")), 200));
  }
}

absl::StatusOr<int> Config::AsInt(int min, int max) const {
  if (value_->is_number()) {
    const auto number = value_->get<double>();
    if (number >= min && number <= max && number == std::floor(number)) {
      return static_cast<int>(number);
    }
  }
  return Refuse("expected a whole number from ", min, " to ", max);
}

absl::StatusOr<std::string> Config::AsText() const {
  if (!value_->is_string()) return Refuse("expected a string");
  auto text = value_->get<std::string>();
  if (text.size() > kMaxNameBytes) return Refuse("longer than ", kMaxNameBytes, " bytes");
  return text;
}

absl::StatusOr<std::vector<Config>> Config::AsList() const {
  const auto* text = value_->get_ptr<const std::string*>();
  if (text == nullptr && !value_->is_array()) return Refuse("expected a list");
  const size_t size = text != nullptr ? text->size() : value_->size();
  if (size > kMaxLayers) return Refuse("more than ", kMaxLayers, " entries");
  std::vector<Config> entries;
  entries.reserve(size);
  for (size_t i = 0; i < size; ++i) {
    entries.push_back({text != nullptr ? std::make_shared<const Json>(text->substr(i, 1))
                                       : std::shared_ptr<const Json>(value_, &(*value_)[i]),
                       absl::StrCat(path_, "[", i, "]")});
  }
  return entries;
}

absl::StatusOr<std::vector<std::pair<std::string, Config>>> Config::AsObject() const {
  if (!value_->is_object()) return Refuse("expected an object");
  if (value_->size() > kMaxLayers) return Refuse("more than ", kMaxLayers, " keys");
  std::vector<std::pair<std::string, Config>> members;
  for (const auto& [name, member] : value_->items()) {
    if (name.size() > kMaxNameBytes) {
      return Invalid("the key ", PathOf(name), " is longer than ", kMaxNameBytes, " bytes");
    }
    if (!member.is_null()) members.emplace_back(name, Config({value_, &member}, PathOf(name)));
  }
  return members;
}

bool Config::Is(std::string_view literal) const { return *value_ == Json::parse(literal); }

bool Config::IsOn() const {
  if (value_->is_boolean()) return value_->get<bool>();
  if (value_->is_number()) return *value_ != 0 && *value_ != -1;
  if (value_->is_string()) return !value_->get_ref<const std::string&>().empty();
  return !value_->empty();
}

std::optional<Config> Config::Find(Key key) const {
  for (const std::string_view spelling : SpellingsOf(key)) {
    const Json* value = value_.get();
    for (const std::string_view name : absl::StrSplit(spelling, '.')) {
      value = value != nullptr && value->contains(name) ? &value->at(name) : nullptr;
    }
    if (value != nullptr && !value->is_null()) return Config({value_, value}, PathOf(spelling));
  }
  return std::nullopt;
}

std::optional<Config> Config::FindOn(Key key) const {
  for (const std::string_view spelling : SpellingsOf(key)) {
    if (auto value = Find(spelling); value && value->IsOn()) return value;
  }
  return std::nullopt;
}

absl::StatusOr<Config> Config::Get(Key key) const {
  const std::optional<Config> first = Find(key);
  if (!first) return Invalid(PathOf(SpellingsOf(key).front()), " is missing");
  for (const std::string_view spelling : SpellingsOf(key)) {
    if (const auto other = Find(spelling); other && *other->value_ != *first->value_) {
      return Invalid(first->Describe(), ", but ", other->Describe());
    }
  }
  return *first;
}

absl::StatusOr<int> Config::Size(Key key, std::optional<int> fallback, int max) const {
  if (fallback && !Find(key)) return *fallback;
  KVHAUL_ASSIGN_OR_RETURN(const Config value, Get(key));
  return value.AsInt(1, max);
}

absl::StatusOr<bool> Config::Flag(Key key, bool fallback) const {
  if (!Find(key)) return fallback;
  KVHAUL_ASSIGN_OR_RETURN(const Config value, Get(key));
  if (!value.value_->is_boolean()) return value.Refuse("expected true or false");
  return value.IsOn();
}

std::string Config::Describe() const {
  const std::string json =
      value_->dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return absl::StrCat(path_.empty() ? "the config" : path_, " is ", Shortened(json));
}

std::string Config::PathOf(std::string_view member) const {
  return absl::StrCat(path_, path_.empty() ? "" : ".", absl::CEscape(Shortened(member)));
}

}  // namespace kvhaul::engine
