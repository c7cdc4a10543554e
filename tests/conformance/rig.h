// The fixture of the conformance suite. Ranks that are to be killed or frozen are children, and
// other decode ranks are in this process.

#ifndef KVHAUL_TESTS_CONFORMANCE_RIG_H_
#define KVHAUL_TESTS_CONFORMANCE_RIG_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/child.h"
#include "tests/conformance/settings.h"
#include "tests/support/cache.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {

struct Decode {
  Transfer Receive(const Peer& peer, const Request& request, ReceiveOptions options = {}) {
    options.attempt = request.attempt;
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
  Child& StartPrefill(const Shape& shape, StartAgent options = {});
  Decode& StartDecode(const Shape& shape, StartAgent options = {});
  // One rank, connected to `prefill`.
  Child& StartDecodeChild(const Shape& shape, const Child& prefill, StartAgent options = {});

  // Several chunks, with a last page that is partly filled. Emulated RDMA is slow.
  int64_t LongRequest() const { return setting_.rdma() ? 1501 : 17001; }
  Shape RoomForLongRequest() const { return {.tokens = LongRequest() + 512}; }
  // A healthy peer on a busy machine, or one that connects NCCL, is silent for less than this.
  static constexpr std::chrono::milliseconds kShortSilence{4000};

  // Waits for a receive that must succeed by the setting's path and wire, and expects its bytes.
  void Finish(Decode& decode, const Transfer& receive, const Request& request);
  // Moves a request from start to end, and checks the whole destination.
  void Move(Child& prefill, Decode& decode, const Peer& peer, const Request& request);
  static void Move(Child& prefill, Child& decode, const Request& request);
  // Returns once the first bytes have landed. With its attachment withheld, the request cannot end.
  static Transfer Begin(Child& prefill, Decode& decode, const Peer& peer, const Request& request);
  static void Begin(Child& prefill, Child& decode, const Request& request);

  // Pools in shared memory, and GPU pools of other processes, that this process has mapped.
  static int MappedPools();
  // What each RDMA device can have carried in this test, by its count of packets.
  std::vector<int64_t> MostBytesByNic() const;

  Setting setting_;
  std::vector<std::string> launcher_;  // Of children.

 private:
  Child& StartChild(const StartAgent& options, const Register& pool);

  std::vector<std::unique_ptr<Child>> children_;
  std::deque<Decode> decodes_;
  int64_t bytes_received_ = 0;
  std::map<std::string, int64_t> packets_before_;
};

// What every path must do. CaseN in a test's name is its row in the table of failures.
class Conformance : public Rig, public testing::WithParamInterface<Setting> {
 protected:
  void SetUp() override { Use(GetParam()); }
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_RIG_H_
