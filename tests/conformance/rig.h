// The fixture of the conformance suite: prefill ranks in child processes, decode ranks in this one.

#ifndef KVHAUL_TESTS_CONFORMANCE_RIG_H_
#define KVHAUL_TESTS_CONFORMANCE_RIG_H_

#include <deque>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "tests/conformance/prefill.h"
#include "tests/support/cache.h"
#include "tests/support/outcomes.h"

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
  friend void PrintTo(const Setting& setting, std::ostream* out) { *out << setting.name; }
};

struct Decode {
  Transfer Receive(const Peer& peer, const Request& request, const ReceiveOptions& options = {}) {
    return *agent.Receive(peer, request.key(), cache->pool(), cache->Select(request), options);
  }

  Agent agent;
  std::optional<Cache> cache;
};

class Rig : public testing::Test {
 protected:
  // Skips the test if this machine lacks what the setting needs.
  void Use(const Setting& setting);
  void TearDown() override;

  // The ranks of an instance start in order, and a rank other than 0 is given its leader.
  Prefill& StartPrefill(const Shape& shape, StartAgent options = {});
  Decode& StartDecode(const Shape& shape, int rank = 0);

  // Waits for a receive that must succeed by the setting's path and wire, and expects its bytes.
  void Finish(Decode& decode, const Transfer& receive, const Request& request);
  // Moves a request from start to end, and checks the whole destination.
  void Move(Prefill& prefill, Decode& decode, const Peer& peer, const Request& request);

  Setting setting_;

 private:
  StartAgent WithSetting(StartAgent options) const;

  std::string host_ = "127.0.0.1";
  std::vector<std::unique_ptr<Prefill>> prefills_;
  std::deque<Decode> decodes_;
  int64_t bytes_received_ = 0;
  int64_t packets_before_ = 0;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_RIG_H_
