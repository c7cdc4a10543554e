// What a store, a monitor and a launcher need of an agent.

#include <poll.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/engine/agent/instance.h"

namespace kvhaul::test {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr Request kRequest{1, 100};

Event NextEvent(Agent& store) {
  pollfd signal = {store.completion_fd(), POLLIN};
  EXPECT_EQ(poll(&signal, 1, milliseconds(kPatience).count()), 1);
  const std::vector<Event> events = store.DrainEvents();
  EXPECT_THAT(events, SizeIs(1));
  return events.at(0);
}

TEST(Store, HearsOfOffersWantsAndQuestions) {
  Instance store({.agent = {.store = true}});
  Instance engine;
  Agent& agent = store->agent;
  const std::string& address = agent.address();

  const Transfer park = engine[0].Park(address, {.id = 1, .tokens = 40, .prefix = 8, .attempt = 3},
                                       {.timeout = milliseconds(70000)});
  const Event offer = NextEvent(agent);
  EXPECT_THAT(offer, testing::FieldsAre(Event::Kind::kOffer, testing::_,
                                        testing::StartsWith("instance-"), "request-1", 3, "",
                                        engine->agent.address(), 40, 8, milliseconds(70000)));
  EXPECT_THAT(agent.Answer(offer, {Code::kUnavailable, "not now"}), IsOk());
  EXPECT_THAT(End(park), Is(Code::kUnavailable, "not now"));

  const Transfer rejected = engine[0].Fetch(address, {2, 10});
  const Event want = NextEvent(agent);
  EXPECT_EQ(want.kind, Event::Kind::kWant);
  EXPECT_THAT(agent.Answer(want, {}), Is(Code::kInvalidArgument));
  EXPECT_THAT(agent.Answer(want, {Code::kAborted, "never heard of it"}), IsOk());
  EXPECT_THAT(End(rejected), Is(Code::kAborted, "never heard of it"));
  EXPECT_EQ(NextEvent(agent).kind, Event::Kind::kWantGone);

  const Peer& peer = engine[0].PeerAt(address);
  std::jthread asker([&] { EXPECT_EQ(*peer.Ask(std::string("a\0b", 3), kPatience), "answer"); });
  const Event question = NextEvent(agent);
  EXPECT_EQ(question.question, std::string("a\0b", 3));
  EXPECT_THAT(agent.Answer(question, {}, "answer"), IsOk());
  asker.join();
  EXPECT_THAT(peer.Ask("unanswered", milliseconds(1)).status(), Is(Code::kDeadlineExceeded, "1ms"));
  EXPECT_THAT(peer.Ask(std::string(16385, 'x'), kPatience).status(),
              Is(Code::kInvalidArgument, "16384"));
}

TEST(Store, OnlyAStoreTakesParksAndNamesReceivers) {
  Instance engine;
  Instance plain;
  Instance store({.agent = {.store = true}});
  EXPECT_THAT(End(engine[0].Park(plain->agent.address(), kRequest)),
              Is(Code::kFailedPrecondition, "not a node agent"));
  EXPECT_THAT(plain->agent.DrainEvents(), IsEmpty());
  const auto send = [](Instance& from, const SendOptions& options) {
    return from->agent.Send("key", from->cache->pool(), from->cache->Select(kRequest), options)
        .status();
  };
  EXPECT_THAT(send(plain, {.receiver = "decode"}), Is(Code::kInvalidArgument, "receiver"));
  EXPECT_THAT(send(store, {}), Is(Code::kInvalidArgument, "receiver"));
  EXPECT_THAT(Agent::Create({.instance = "two", .ranks = 2, .store = true}).status(),
              Is(Code::kInvalidArgument, "one rank"));
}

TEST(Metrics, CountBytesErrorsAndPathsInAnyProgram) {
  Instance prefill;
  Instance decode;
  const std::string bytes = absl::StrCat(Move(prefill, decode, kRequest)[0].stats().bytes);
  const Transfer cancelled = decode->Receive(prefill[0], {2, 10});
  cancelled.Cancel();
  EXPECT_THAT(End(cancelled), Is(Code::kCancelled));
  const Pool pool =
      *decode->agent.Allocate(decode->cache->pool().layout(), Memory::kHost, {.name = "a\"\n\xff"});
  const std::vector<std::string> lines = absl::StrSplit(decode->agent.Metrics(), '\n');
  EXPECT_THAT(lines, testing::IsSupersetOf<std::string>(
                         {R"(kvhaul_transfers_total{direction="receive",result="ok"} 1)",
                          R"(kvhaul_transfers_total{direction="receive",result="cancelled"} 1)",
                          R"(kvhaul_bytes_total{direction="receive"} )" + bytes,
                          R"(kvhaul_path_bytes_total{path="mapped",wire="local"} )" + bytes,
                          R"(kvhaul_transfer_seconds_count{direction="receive"} 1)",
                          R"(kvhaul_transfers_live 0)",
                          absl::StrCat(R"(kvhaul_pool_bytes{pool="a\\\"\\n\\xff"} )",
                                       pool.layout().PoolBytes())}));
  EXPECT_THAT(prefill->agent.Metrics(),
              HasSubstr(R"(kvhaul_bytes_total{direction="send"} )" + bytes));
}

TEST(Launcher, TheInnermostGivesTheRank) {
  const char* const names[] = {
      "SLURM_PROCID",         "SLURM_STEP_NUM_TASKS", "PMI_RANK", "PMI_SIZE",
      "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "RANK",     "WORLD_SIZE"};
  const auto found = [] {
    const AgentOptions options = *AgentOptions::FromLauncher();
    return std::pair(options.rank, options.ranks);
  };
  for (const char* name : names) unsetenv(name);
  std::pair expected(0, 1);
  for (int i = 0; i < std::ssize(names); i += 2) {
    setenv(names[i], std::to_string(i + 1).c_str(), 1);
    EXPECT_EQ(found(), expected) << "a rank alone counts for nothing";
    setenv(names[i + 1], std::to_string(i + 10).c_str(), 1);
    EXPECT_EQ(found(), expected = std::pair(i + 1, i + 10));
  }
  for (const char* bad : {"16", "-1", "first"}) {
    setenv("RANK", bad, 1);
    EXPECT_THAT(AgentOptions::FromLauncher().status(),
                Is(Code::kInvalidArgument, "RANK", bad, "WORLD_SIZE"));
  }
  for (const char* name : names) unsetenv(name);
}

}  // namespace
}  // namespace kvhaul::test
