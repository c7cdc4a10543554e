#include "examples/cluster/worker.h"

#include <chrono>
#include <cstdlib>
#include <map>
#include <numeric>
#include <thread>
#include <vector>

#include "examples/cluster/contents.h"
#include "examples/cluster/messages.h"

namespace replay {
namespace {

using kvhaul::Agent, kvhaul::Code, kvhaul::Peer, kvhaul::Pool, kvhaul::Result, kvhaul::Selection,
    kvhaul::Status, kvhaul::Transfer;
using std::chrono_literals::operator""ms, std::chrono_literals::operator""s,
    std::chrono_literals::operator""h;

Status Wait(const Result<Transfer>& transfer, Report& report) {
  if (!transfer.ok()) return transfer.status();
  Status status = transfer->Wait();
  const kvhaul::TransferStats stats = transfer->stats();
  report.ms = std::chrono::duration<double, std::milli>(stats.elapsed).count();
  report.bytes = stats.bytes;
  if (!stats.paths.empty()) report.wire = stats.paths.front().wire;
  return status;
}

// A node agent answers before it has its memory, and that wait is no part of a request's latency.
Status WaitForPool(Agent& agent, const std::string& address) {
  const auto store = agent.Connect(address, {.timeout = 60s});
  if (!store.ok()) return store.status();
  for (;; std::this_thread::sleep_for(20ms)) {
    const auto info = store->Describe();
    if (!info.ok() || !info->pools.empty()) return info.status();
  }
}

// Once this returns, the pages are free, however long decode takes to come.
Status Prefill(Agent& agent, const Peer& store, const std::string& key, const Pool& pool,
               const Selection& pages, Report& report) {
  Fill(pool, pages, key);
  for (;; std::this_thread::sleep_for(20ms)) {
    Status status = Wait(agent.Park(store, key, pool, pages), report);
    if (status.code() != Code::kResourceExhausted) return status;  // Else the node agent is full.
  }
}

Status Fetch(Agent& agent, const Peer& store, const std::string& key, const Pool& pool,
             const Selection& pages, Report& report) {
  Status status = Wait(agent.Receive(store, key, pool, pages), report);
  if (!status.ok()) return status;
  report.wrong_bytes = CountWrongBytes(pool, pages, key);
  return agent.Release(store, key);  // When all ranks have, the node agent drops the request.
}

void RunLane(Agent& agent, const Pool& pool, const Peer& router, const Report& blank) {
  Selection pages = {.pages = std::vector<int32_t>(pool.layout().groups.front().pages / kLanes)};
  std::iota(pages.pages.begin(), pages.pages.end(), blank.lane * pages.pages.size());
  if (pool.layout().StateBytes() > 0) pages.state_slot = blank.lane;

  std::map<std::string, Peer> stores;
  for (Report report = blank;;) {
    const Result<std::string> answer = router.Ask(Encode(report), 24h);
    if (!answer.ok()) std::_Exit(0);  // The run is over. Other lanes' work is of no use now.
    const auto job = Decode<Job>(*answer);
    if (!stores.contains(job.store)) {
      // A lost node holds up a lane for this long.
      stores.emplace(job.store, *agent.Connect(job.store, {.timeout = 2s}));
    }
    pages.tokens = job.tokens;
    report = blank;
    const auto work = blank.store.empty() ? Fetch : Prefill;
    const Status status = work(agent, stores.at(job.store), job.key, pool, pages, report);
    if (!status.ok()) report.error = status.ToString();
    report.fatal = status.remedy() == kvhaul::Remedy::kReconfigure;
  }
}

}  // namespace

Status RunWorker(const kvhaul::AgentOptions& agent_options, const WorkerOptions& options) {
  const auto model = kvhaul::Model::Load(options.model);
  if (!model.ok()) return model.status();
  // The two sides need agree on neither sharding nor page size.
  const int page_size = options.store.empty() ? 64 : 16;
  const int64_t lane_pages = (options.max_tokens + page_size - 1) / page_size;
  const auto layout = kvhaul::Layout::ForModel(*model, {.tp = agent_options.ranks,
                                                        .rank = agent_options.rank,
                                                        .page_size = page_size,
                                                        .pages = kLanes * lane_pages,
                                                        .state_slots = kLanes});
  if (!layout.ok()) return layout.status();
  auto agent = Agent::Create(agent_options);
  if (!agent.ok()) return agent.status();
  const auto pool = agent->Allocate(*layout, kvhaul::Memory::kHost);
  if (!pool.ok()) return pool.status();

  // Nodes may start in any order.
  const auto router = agent->Connect(options.router, {.timeout = 60s});
  if (Status status = router.ok() ? router->Wait() : router.status(); !status.ok()) return status;
  if (!options.store.empty()) {
    if (Status status = WaitForPool(*agent, options.store); !status.ok()) return status;
  }

  std::vector<std::jthread> lanes;
  lanes.reserve(kLanes);
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes.emplace_back([&, lane] {
      RunLane(*agent, *pool, *router,
              {.lane = lane, .ranks = agent_options.ranks, .store = options.store});
    });
  }
  return {};
}

}  // namespace replay
