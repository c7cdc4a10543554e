#include "examples/cluster/trace.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "nlohmann/json.hpp"

namespace replay {

kvhaul::Result<std::vector<Request>> LoadTrace(const std::string& path, int count,
                                               int64_t max_tokens) {
  std::vector<Request> trace;
  const auto add = [&](int64_t ms, int64_t tokens) {
    trace.push_back({std::chrono::milliseconds(ms), std::min(tokens, max_tokens)});
  };
  if (path.empty()) {
    for (int i = 0; i < count; ++i) add(i / 3 * 150, 20 + i % 400 * 137 % 400);  // In bursts.
    return trace;
  }

  // `bazel run` starts us elsewhere, and names the caller's directory here.
  const char* directory = std::getenv("BUILD_WORKING_DIRECTORY");
  std::ifstream file(std::filesystem::path(directory != nullptr ? directory : ".") / path);
  int64_t first = 0;
  for (std::string line; std::ssize(trace) < count && std::getline(file, line);) {
    auto record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record["timestamp"].is_number() ||
        !record["input_length"].is_number_integer() || record["input_length"] < 1) {
      return kvhaul::Status(kvhaul::Code::kInvalidArgument,
                            path + ":" + std::to_string(trace.size() + 1) +
                                " needs a timestamp and a positive input_length");
    }
    if (trace.empty()) first = record["timestamp"];
    add(record["timestamp"].get<int64_t>() - first, record["input_length"]);
  }
  if (trace.empty())
    return kvhaul::Status(kvhaul::Code::kInvalidArgument, "no requests in " + path);
  return trace;
}

}  // namespace replay
