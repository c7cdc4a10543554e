// Many transfers between real processes, with random cancels on both sides and ranks that are
// killed in mid-traffic. No byte may be wrong or late, no transfer stuck, and nothing may leak.

#include <csignal>
#include <deque>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "gmock/gmock.h"
#include "tests/conformance/settings.h"
#include "tests/soak/player.h"

ABSL_FLAG(int, transfers, 100000, "How many transfers, spread over the settings");
ABSL_FLAG(int, restarts, 100, "How many ranks to kill and start again, spread likewise");
ABSL_FLAG(int, warm_up, 0, "How many more rounds to play before the first measurement");
ABSL_FLAG(uint64_t, seed, 1, "Decides the requests, the cancels and the deaths");
ABSL_FLAG(std::string, settings, "host", "host, cuda or rdma");

namespace kvhaul::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

struct Size {
  int rounds = 0;
  int restarts = 0;
};

// A player, across its restarts.
struct Seat {
  void Start() {
    process.emplace();
    ASSERT_TRUE(WriteMessage(process->socket(), role));
    ASSERT_TRUE(ReadMessage(process->socket(), role.agent.listen)) << name << " does not start";
  }

  void Begin(const Turn& turn) const { ASSERT_TRUE(WriteMessage(process->socket(), turn)); }

  void AwaitDeath() {
    errno = 0;
    ASSERT_FALSE(ReadMessage(process->socket(), report));
    ASSERT_NE(errno, EAGAIN) << name << " hangs";
    ASSERT_EQ(process->Kill(), SIGKILL) << name << " crashed";
  }

  void AwaitReport() {
    ASSERT_TRUE(ReadMessage(process->socket(), report)) << name << " crashed or hangs";
    EXPECT_EQ(report.fault.str(), "") << "on " << name;
    total.succeeded += report.tally.succeeded;
    total.cancelled += report.tally.cancelled;
    total.lost += report.tally.lost;
  }

  std::string name;
  Role role;
  std::optional<Process> process;
  Report report;
  Tally total;
};

class Soak : public testing::Test {
 public:
  Soak(Setting setting, Size size) : setting_(std::move(setting)), size_(size) {}

 protected:
  void SetUp() override {
    if (const std::string lack = setting_.Obstacle(); !lack.empty()) GTEST_SKIP() << lack;
    Seat& prefill = Add("the steady prefill", true, kSteady, Round::ShapeOf(1, 8));
    Seat& decode = Add("the steady decode", false, kSteady, Round::ShapeOf(1, 4));
    Seat& leader = Add("the mortal prefill's leader", true, kMortal, Round::ShapeOf(2, 4));
    Seat& follower = Add("the mortal prefill's rank 1", true, kMortal, Round::ShapeOf(2, 4),
                         {.rank = 1, .leader = leader.role.agent.listen});
    steady_ = {&prefill, &decode};
    mortal_ = {&Add("the mortal decode", false, kMortal, Round::ShapeOf(1, 8)), &leader, &follower};
    round_ = {.seed = absl::GetFlag(FLAGS_seed),
              .prefills = {prefill.role.agent.listen, leader.role.agent.listen}};
  }

 private:
  void TestBody() override {
    ASSERT_NO_FATAL_FAILURE(Warm());
    const std::array before = {steady_[0]->report, steady_[1]->report};
    for (int round = 1, deaths = 0; round <= size_.rounds; ++round) {
      const bool deadly = deaths < int64_t{size_.restarts} * round / size_.rounds;
      ASSERT_NO_FATAL_FAILURE(Play(deadly ? mortal_[deaths++ % mortal_.size()] : nullptr));
    }
    ASSERT_NO_FATAL_FAILURE(Settle());
    for (size_t i = 0; i < steady_.size(); ++i) Judge(*steady_[i], before[i]);
  }

  Seat& Add(const std::string& name, bool sends, Instance instance, const Shape& shape,
            StartAgent agent = {}) {
    agent.instance = Text(std::string(sends ? "prefill-" : "decode-") + std::to_string(instance));
    agent.ranks = shape.tp;
    agent.token = Text("the soak's");
    // Audits run too, but not everywhere: they would hide a wrong byte from us.
    agent.checksums = instance == kSteady ? Checksums::kStaged : Checksums::kAlways;
    Seat& seat = seats_.emplace_back(name, Role{sends, instance, setting_.Apply(agent), shape,
                                                sends ? setting_.from : setting_.to});
    seat.Start();
    return seat;
  }

  // The victim, if any, comes back on its port while the others are still at the round.
  void Play(Seat* victim) {
    SCOPED_TRACE(testing::Message()
                 << "with seed " << round_.seed << " in round " << ++round_.number
                 << ", which kills " << (victim != nullptr ? victim->name : "nobody"));
    round_.has_death = victim != nullptr;
    for (Seat& seat : seats_) ASSERT_NO_FATAL_FAILURE(seat.Begin({round_, &seat == victim}));
    if (victim != nullptr) {
      ASSERT_NO_FATAL_FAILURE(victim->AwaitDeath());
      ASSERT_NO_FATAL_FAILURE(victim->Start());
      ASSERT_NO_FATAL_FAILURE(victim->Begin({round_}));
    }
    for (Seat& seat : seats_) seat.AwaitReport();
    ASSERT_FALSE(HasFailure());
  }

  // Whatever is allocated on first use is then there.
  void Warm() {
    ASSERT_NO_FATAL_FAILURE(Play(nullptr));
    for (Seat* victim : mortal_) ASSERT_NO_FATAL_FAILURE(Play(victim));
    for (int i = 0; i < absl::GetFlag(FLAGS_warm_up); ++i) ASSERT_NO_FATAL_FAILURE(Play(nullptr));
    Settle();
  }

  // Every link is then up, and the dead ones have closed.
  void Settle() {
    for (int i = 0; i < 5; ++i) ASSERT_NO_FATAL_FAILURE(Play(nullptr));
  }

  static void Judge(const Seat& seat, const Report& first) {
    SCOPED_TRACE(seat.name);
    const Tally& total = seat.total;
    const Usage& before = first.usage;
    const Usage& after = seat.report.usage;
    std::cout << seat.name << ": " << total.succeeded << " succeeded, " << total.cancelled
              << " cancelled, " << total.lost << " lost\n  from " << before << "\n  to   " << after
              << '\n';
    EXPECT_GT(total.succeeded, total.cancelled);
    EXPECT_GT(total.cancelled, 0);
    EXPECT_GT(total.lost, 0);

    // A source remembers its failed keys, up to a limit.
    const int64_t remembered = seat.role.sends ? std::min(total.cancelled + total.lost, 16384) : 0;
    EXPECT_LE(after.heap_bytes, before.heap_bytes + kMiB / 2 + 512 * remembered);
    // Staging slots and UCX's buffers are touched as they are first used.
    EXPECT_LE(after.resident_bytes, before.resident_bytes + 32 * kMiB);
    EXPECT_EQ(after.pinned_bytes, before.pinned_bytes);
    EXPECT_EQ(after.descriptors, before.descriptors);
    EXPECT_EQ(after.threads, before.threads);
    EXPECT_EQ(after.shared_mappings, before.shared_mappings);
    if (seat.role.backing != Backing::kDevice) return;
    const int64_t taken = first.free_gpu_bytes - seat.report.free_gpu_bytes;
    std::cout << "  and " << taken / 1024 << " KiB more of the GPU\n";
    EXPECT_LE(taken, 8 * kMiB);  // Less than the pools of two dead peers.
  }

  Setting setting_;
  Size size_;
  std::deque<Seat> seats_;
  std::vector<Seat*> steady_;
  std::vector<Seat*> mortal_;
  Round round_;
};

std::vector<Setting> SettingsNamed(const std::string& name) {
  if (name == "host") return HostSettings();
  if (name == "cuda") return CudaSettings();
  if (name == "rdma") return RdmaSettings();
  Die({Code::kInvalidArgument, "--settings is host, cuda or rdma, not " + name});
}

void RegisterSoaks() {
  const std::vector<Setting> settings = SettingsNamed(absl::GetFlag(FLAGS_settings));
  const auto share = [&](int all, int unit) {
    const int divisor = unit * settings.size();
    return (all + divisor - 1) / divisor;
  };
  const int restarts = share(absl::GetFlag(FLAGS_restarts), 1);
  const Size size{std::max(share(absl::GetFlag(FLAGS_transfers), Round::kMoves), restarts),
                  restarts};
  for (const Setting& setting : settings) {
    testing::RegisterTest("Case18Soak", setting.name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=] { return new Soak(setting, size); });
  }
}

}  // namespace
}  // namespace kvhaul::test

int main(int argc, char** argv) {
  if (kvhaul::test::Process::Init(argc, argv)) {
    kvhaul::test::ServeAsPlayer();
    return 0;
  }
  testing::InitGoogleMock(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  kvhaul::test::RegisterSoaks();
  return RUN_ALL_TESTS();
}
