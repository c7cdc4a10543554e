// The two hosts of a namespace_test. This process is on one, and its children are on the other.

#ifndef KVHAUL_TESTS_HOSTS_TWO_HOSTS_H_
#define KVHAUL_TESTS_HOSTS_TWO_HOSTS_H_

#include <cstdlib>
#include <string>

#include "tests/conformance/rig.h"

namespace kvhaul::test {

inline constexpr char kOnHost[] = "tests/hosts/on_host.sh";

inline void Shell(const std::string& command) {
  EXPECT_EQ(std::system(command.c_str()), 0) << command;  // NOLINT(bugprone-command-processor)
}

// Rules of the prefill host's firewall, for as long as this lives.
class Firewall {
 public:
  explicit Firewall(const std::string& chains) { Nft("table inet test { " + chains + "; }"); }
  ~Firewall() { Nft("delete table inet test"); }

 private:
  static void Nft(const std::string& command) {
    Shell(kOnHost + (" prefill nft '" + command) + "'");
  }
};

class TwoHosts : public Rig {
 protected:
  TwoHosts() { launcher_ = {kOnHost, "prefill"}; }
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_HOSTS_TWO_HOSTS_H_
