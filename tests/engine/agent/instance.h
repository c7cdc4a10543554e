// All the ranks of a serving instance, in this process.

#ifndef KVHAUL_TESTS_ENGINE_AGENT_INSTANCE_H_
#define KVHAUL_TESTS_ENGINE_AGENT_INSTANCE_H_

#include <deque>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "kvhaul/kvhaul.h"
#include "tests/support/cache.h"
#include "tests/support/contents.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {

struct Rank {
  // Puts the request into the pool, then offers it.
  Transfer Send(const Request& request, const SendOptions& options = {});
  Transfer Receive(const Rank& leader, const Request& request, const ReceiveOptions& options = {});
  // The same with a store, under the request's attempt.
  Transfer Park(const std::string& store, const Request& request, SendOptions options = {});
  Transfer Fetch(const std::string& store, const Request& request);
  // Connects on first use.
  const Peer& PeerAt(const std::string& address);
  const Peer& PeerAt(const Rank& leader) { return PeerAt(leader.agent.address()); }

  Agent agent;
  std::optional<Cache> cache;
  std::map<std::string, Peer> peers;
};

struct InstanceOptions {
  Model model = TinyHybrid();
  LayoutOptions layout;  // Its pool is enlarged to hold a few small requests.
  AgentOptions agent;
  Backing backing = Backing::kHost;
};

// A test's parameter: how bytes move, and between which pools.
struct Way {
  const char* name;
  Path path;
  Backing backing = Backing::kHost;

  friend void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }
};

class Instance {
 public:
  explicit Instance(InstanceOptions options = {});

  Rank& operator[](int rank) { return ranks_.at(rank); }
  Rank* operator->() { return &ranks_.front(); }

  // On every rank.
  std::vector<Transfer> Send(const Request& request, const SendOptions& options = {});
  std::vector<Transfer> Receive(Instance& from, const Request& request,
                                const ReceiveOptions& options = {});

  // Whether the pools now hold this request too, and have not changed otherwise.
  testing::AssertionResult Gained(const Request& request);
  testing::AssertionResult IsUnchanged() const;

 private:
  std::deque<Rank> ranks_;
};

std::vector<Status> Ends(const std::vector<Transfer>& transfers);

// Moves a request between all ranks, checks both sides, and returns the receives.
std::vector<Transfer> Move(Instance& from, Instance& to, const Request& request);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_ENGINE_AGENT_INSTANCE_H_
