#include "tests/support/usage.h"

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace kvhaul::test {
namespace {

using std::filesystem::directory_iterator;

void MeasureMemory(Usage& usage) {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    usage.heap_bytes = __sanitizer_get_current_allocated_bytes();
    return;
  }
  const struct mallinfo heap = mallinfo();
  usage.heap_bytes = int64_t{heap.uordblks} + heap.hblkhd;
  int64_t pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  usage.resident_bytes = resident_pages * getpagesize();
}

}  // namespace

Usage Usage::OfThisProcess() {
  Usage usage;
  MeasureMemory(usage);
  std::ifstream status("/proc/self/status");
  for (std::string name; status >> name && name != "VmPin:";) continue;
  status >> usage.pinned_bytes;
  usage.pinned_bytes *= 1024;
  usage.descriptors = std::distance(directory_iterator("/proc/self/fd"), {});
  for (const auto& thread : directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name != "kvhaul-chore" && name != "kvhaul-copy") ++usage.threads;
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line[line.find(' ') + 4] == 's') ++usage.shared_mappings;
    if (line.find("memfd:kvhaul-pool") != std::string::npos) ++usage.mapped_pools;
  }
  return usage;
}

char* StagingRing() {
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) && line.find("memfd:kvhaul-staging") == std::string::npos) {
  }
  return reinterpret_cast<char*>(std::stoull(line, nullptr, /*base=*/16));
}

std::ostream& operator<<(std::ostream& out, const Usage& usage) {
  return out << usage.heap_bytes / 1024 << " KiB of heap, " << usage.resident_bytes / 1024
             << " KiB resident, " << usage.pinned_bytes / 1024 << " KiB pinned, "
             << usage.descriptors << " descriptors, " << usage.threads << " threads, "
             << usage.shared_mappings << " shared mappings";
}

}  // namespace kvhaul::test
