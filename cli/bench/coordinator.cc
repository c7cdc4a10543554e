#include "cli/bench/coordinator.h"

#include <poll.h>

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr std::chrono::milliseconds kMinSilenceLimit = std::chrono::seconds(10);
constexpr int kSilenceCheckMs = 1000;

}  // namespace

Coordinator::Coordinator(const Job& job, Role role, Link link)
    : job_(job), role_(role), link_(std::move(link)) {}

RankSpec Coordinator::SpecOf(int rank) const {
  const Deployment& deployment = job_.deployment;
  RankSpec spec = {.role = role_,
                   .rank = rank,
                   .ranks = deployment.side(role_).ranks(),
                   .listen = job_.listen.WithPort(0).ToString(),
                   .layout = job_.schedule.layouts(role_)[rank],
                   .memory = *deployment.side(role_).memory,
                   .path = job_.path,
                   .checksums = job_.checksums,
                   .token = job_.token,
                   .timeout_ms = job_.timeout.count(),
                   .concurrency = job_.concurrency,
                   .prefill_time_ms = job_.prefill_time.count(),
                   .alongside = job_.alongside};
  // Processes on one GPU take turns, so a spinning kernel would starve the others.
  const int gpu_ranks = deployment.prefill.ranks() +
                        (deployment.decode.memory == Memory::kHost ? 0 : deployment.decode.ranks());
  spec.spin = spec.memory == Memory::kDevice && gpu_ranks <= GpuCount();
  if (spec.memory != Memory::kHost) {
    spec.gpu = ((role_ == Role::kDecode ? deployment.prefill.ranks() : 0) + rank) % GpuCount();
  }
  if (job_.path == Path::kNccl) {
    // NCCL refuses two ranks on one GPU unless it takes them for two machines.
    if (deployment.prefill.ranks() + deployment.decode.ranks() > GpuCount()) {
      spec.environment["NCCL_HOSTID"] = absl::StrCat("kvhaul-", RoleName(role_), "-", rank);
    }
    if (job_.loopback) spec.environment["NCCL_SOCKET_IFNAME"] = "lo";
  }
  return spec;
}

Result<Address> Coordinator::StartRanks() {
  const int count = job_.deployment.side(role_).ranks();
  for (int rank = 0; rank < count; ++rank) {
    KVHAUL_ASSIGN_OR_RETURN(auto process,
                            RankProcess::Spawn(absl::StrCat(RoleName(role_), " rank ", rank),
                                               std::max(job_.timeout, kMinSilenceLimit)));
    ranks_.push_back(std::move(process));
  }
  // Prefill ranks join their leader, whose port is known only once it listens.
  const bool has_leader = role_ == Role::kPrefill;
  std::string leader = has_leader ? job_.listen.WithPort(0).ToString() : "";
  for (int rank = 0; rank < count; ++rank) {
    RankSpec spec = SpecOf(rank);
    spec.leader = leader;
    ranks_[rank]->Give(Order::kStart, spec);
    if (has_leader && rank == 0) {
      KVHAUL_RETURN_IF_ERROR(WaitUntil([&] { return ranks_[0]->result().has_value(); }));
      leader = ranks_[0]->result()->get<std::string>();
    }
  }
  KVHAUL_RETURN_IF_ERROR(WaitUntil([&] { return AllAnswered(); }));
  return Address::Parse(ranks_[0]->result()->get<std::string>());
}

Result<Json> Coordinator::OrderAll(Order order, const Json& argument) {
  for (const auto& rank : ranks_) rank->Give(order, argument);
  KVHAUL_RETURN_IF_ERROR(WaitUntil([&] { return AllAnswered(); }));
  Json results = Json::array();
  for (const auto& rank : ranks_) results.push_back(*rank->result());
  return results;
}

Result<int64_t> Coordinator::CheckRanks() {
  KVHAUL_ASSIGN_OR_RETURN(const Json counts, OrderAll(Order::kCheck));
  int64_t mismatched = 0;
  for (const Json& count : counts) mismatched += count.get<int64_t>();
  return mismatched;
}

Result<double> Coordinator::IdleRanks() {
  KVHAUL_ASSIGN_OR_RETURN(const Json percents, OrderAll(Order::kIdle, job_.idle.count()));
  return std::ranges::max(percents.get<std::vector<double>>());
}

void Coordinator::StopRanks() {
  for (const auto& rank : ranks_) rank->Give(Order::kStop);
  for (const auto& rank : ranks_) {
    pollfd hangup = {.fd = rank->fd(), .events = POLLRDHUP};
    poll(&hangup, 1, kMinSilenceLimit.count());
  }
  ranks_.clear();
}

Result<Transfer> Coordinator::Meet(std::string_view step, const Json& message,
                                   std::chrono::milliseconds timeout) {
  KVHAUL_ASSIGN_OR_RETURN(Transfer transfer, link_.Begin(step, JsonLine(message), timeout));
  KVHAUL_RETURN_IF_ERROR(WaitUntil([&] { return transfer.Poll().has_value(); }));
  if (const Status status = transfer.Wait(); !status.ok()) return link_.Explain(status);
  return transfer;
}

Result<std::string> Coordinator::MeetAny(std::span<const std::string> steps) {
  std::vector<Transfer> offers;
  for (const std::string& step : steps) {
    KVHAUL_ASSIGN_OR_RETURN(Transfer offer, link_.Begin(step));
    offers.push_back(std::move(offer));
  }
  const auto ended = [](const Transfer& offer) { return offer.Poll().has_value(); };
  KVHAUL_RETURN_IF_ERROR(WaitUntil([&] { return std::ranges::any_of(offers, ended); }));
  const Transfer taken = *std::ranges::find_if(offers, ended);
  for (const Transfer& offer : offers) offer.Cancel();
  if (const Status status = taken.Wait(); !status.ok()) return link_.Explain(status);
  return taken.key();
}

void Coordinator::Linger() {
  std::ignore = WaitUntil([] { return false; });
}

bool Coordinator::AllAnswered() const {
  return std::ranges::all_of(ranks_, [](const auto& rank) { return rank->result().has_value(); });
}

Status Coordinator::WaitUntil(absl::FunctionRef<bool()> done) {
  std::vector<pollfd> sources = {{.fd = link_.fd(), .events = POLLIN}};
  for (const auto& rank : ranks_) sources.push_back({.fd = rank->fd(), .events = POLLIN});
  while (true) {
    // The link is polled before `done` and judged after: the other side may finish a step and
    // leave.
    Status link = link_.Poll();
    for (const auto& rank : ranks_) KVHAUL_RETURN_IF_ERROR(rank->Poll());
    if (done()) return {};
    if (!link.ok()) return link;
    poll(sources.data(), sources.size(), kSilenceCheckMs);
  }
}

}  // namespace kvhaul::cli
