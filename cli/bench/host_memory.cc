#include "cli/bench/host_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace kvhaul::cli {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

int64_t MemAvailable() {
  std::ifstream meminfo("/proc/meminfo");
  int64_t kibibytes = 0;
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> kibibytes) return kibibytes * 1024;
  }
  return kUnlimited;
}

// A control group is also bound by the limits of its ancestors.
int64_t LowestLimit(const std::filesystem::path& mount, std::filesystem::path group,
                    const char* file) {
  int64_t lowest = kUnlimited;
  for (;; group = group.parent_path()) {
    int64_t limit = 0;
    if (std::ifstream(mount / group.relative_path() / file) >> limit) {
      lowest = std::min(lowest, limit);
    }
    if (!group.has_relative_path()) return lowest;
  }
}

}  // namespace

int64_t AvailableHostBytes() {
  int64_t bytes = MemAvailable();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::string& controller = parts[1];
    if (controller.empty()) {  // Version 2.
      bytes = std::min(bytes, LowestLimit("/sys/fs/cgroup", parts[2], "memory.max"));
    } else if (controller == "memory") {
      bytes =
          std::min(bytes, LowestLimit("/sys/fs/cgroup/memory", parts[2], "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

}  // namespace kvhaul::cli
