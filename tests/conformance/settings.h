#ifndef KVHAUL_TESTS_CONFORMANCE_SETTINGS_H_
#define KVHAUL_TESTS_CONFORMANCE_SETTINGS_H_

#include <ostream>
#include <string>
#include <vector>

#include "tests/conformance/commands.h"

namespace kvhaul::test {

inline constexpr char kVerbsOnly[] = "rc_verbs,ud_verbs,tcp";  // TCP serves only to connect.

// One way for bytes to travel.
struct Setting {
  std::string name;
  Path path = Path::kAuto;
  std::string wire;
  Backing from = Backing::kHost;
  Backing to = Backing::kHost;
  std::string ucx_tls;
  int threads = 1;

  bool rdma() const { return wire == "rdma"; }
  bool staged() const { return path == Path::kStaged || path == Path::kNccl; }
  // What this machine lacks for it, if anything.
  std::string Obstacle() const;
  StartAgent Apply(StartAgent options) const;

  friend void PrintTo(const Setting& setting, std::ostream* out) { *out << setting.name; }
};

std::vector<Setting> HostSettings();
std::vector<Setting> RdmaSettings();
std::vector<Setting> CudaSettings();

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_SETTINGS_H_
