#ifndef KVHAUL_CLI_STORE_CENSUS_H_
#define KVHAUL_CLI_STORE_CENSUS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kvhaul::cli {

// What a node agent holds and has done. It names no key.
struct Census {
  struct Pages {
    std::string group;
    int64_t all = 0;
    int64_t free = 0;
  };

  bool draining = false;
  int64_t stored = 0;
  int64_t arriving = 0;
  int64_t stored_bytes = 0;
  int64_t waiting_receivers = 0;
  std::vector<Pages> pages;
  // By cause.
  std::map<std::string, int64_t> refusals = {
      {"draining", 0}, {"duplicate", 0}, {"full", 0}, {"unfit", 0}};
  std::map<std::string, int64_t> removals = {{"expired", 0}, {"released", 0}, {"removed", 0}};
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_CENSUS_H_
