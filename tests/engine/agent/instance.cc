#include "tests/engine/agent/instance.h"

namespace kvhaul::test {

Transfer Rank::Send(const Request& request, const SendOptions& options) {
  cache->Expect(request);
  cache->Store();
  return *agent.Send(request.key(), cache->pool(), cache->Select(request), options);
}

Transfer Rank::Receive(const Rank& leader, const Request& request, const ReceiveOptions& options) {
  return *agent.Receive(PeerAt(leader), request.key(), cache->pool(), cache->Select(request),
                        options);
}

Transfer Rank::Park(const std::string& store, const Request& request, SendOptions options) {
  cache->Expect(request);
  cache->Store();
  options.attempt = request.attempt;
  return *agent.Park(PeerAt(store), request.key(), cache->pool(), cache->Select(request), options);
}

Transfer Rank::Fetch(const std::string& store, const Request& request) {
  return *agent.Receive(PeerAt(store), request.key(), cache->pool(), cache->Select(request),
                        {.attempt = request.attempt});
}

const Peer& Rank::PeerAt(const std::string& address) {
  if (!peers.contains(address)) peers.emplace(address, *agent.Connect(address));
  return peers.at(address);
}

Instance::Instance(InstanceOptions options) {
  static int serial = 0;
  auto& [model, layout, agent, backing] = options;
  agent.instance = "instance-" + std::to_string(++serial);
  agent.ranks = layout.tp * layout.pp;
  agent.threads = 1;
  layout.pages = 1024 / layout.page_size + serial % 7;  // Its size decides how a pool is shuffled.
  layout.state_slots = 8;
  for (; agent.rank < agent.ranks; layout.rank = ++agent.rank) {
    Rank& rank = ranks_.emplace_back(*Agent::Create(agent));
    rank.cache.emplace(rank.agent, *Layout::ForModel(model, layout), backing);
    agent.leader = ranks_.front().agent.address();
    agent.listen.clear();
  }
}

std::vector<Transfer> Instance::Send(const Request& request, const SendOptions& options) {
  std::vector<Transfer> sends;
  sends.reserve(ranks_.size());
  for (Rank& rank : ranks_) sends.push_back(rank.Send(request, options));
  return sends;
}

std::vector<Transfer> Instance::Receive(Instance& from, const Request& request,
                                        const ReceiveOptions& options) {
  std::vector<Transfer> receives;
  receives.reserve(ranks_.size());
  for (Rank& rank : ranks_) receives.push_back(rank.Receive(from[0], request, options));
  return receives;
}

testing::AssertionResult Instance::Gained(const Request& request) {
  for (Rank& rank : ranks_) rank.cache->Expect(request);
  return IsUnchanged();
}

testing::AssertionResult Instance::IsUnchanged() const {
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    testing::AssertionResult result = ranks_[rank].cache->IsAsExpected();
    if (!result) return result << ", on rank " << rank;
  }
  return testing::AssertionSuccess();
}

std::vector<Status> Ends(const std::vector<Transfer>& transfers) {
  std::vector<Status> results;
  results.reserve(transfers.size());
  for (const Transfer& transfer : transfers) results.push_back(End(transfer));
  return results;
}

std::vector<Transfer> Move(Instance& from, Instance& to, const Request& request) {
  const std::vector<Transfer> sends =
      from.Send({request.id, request.tokens}, {.attachment = request.attachment()});
  std::vector<Transfer> receives = to.Receive(from, request);
  EXPECT_THAT(Ends(receives), testing::Each(IsOk()));
  EXPECT_THAT(Ends(sends), testing::Each(IsOk()));
  for (const Transfer& receive : receives) EXPECT_EQ(receive.attachment(), request.attachment());
  EXPECT_TRUE(to.Gained(request));
  EXPECT_TRUE(from.IsUnchanged());
  return receives;
}

}  // namespace kvhaul::test
