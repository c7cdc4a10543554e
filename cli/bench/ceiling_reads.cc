#include <algorithm>
#include <cstring>
#include <utility>

#include "cli/bench/block.h"
#include "cli/bench/ceiling.h"
#include "cli/bench/trials.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {
namespace {

constexpr int64_t kMinBytes = 1 << 20;

std::string KeyOf(int read) { return "read-" + std::to_string(read); }

struct Endpoint {
  static Result<Endpoint> Open(const Address& host, int64_t round_bytes) {
    const int64_t bytes = std::clamp(round_bytes, kMinBytes, kTrialBytes);
    KVHAUL_ASSIGN_OR_RETURN(
        Agent agent, Agent::Create({.listen = host.WithPort(0).ToString(), .path = Path::kDirect}));
    KVHAUL_ASSIGN_OR_RETURN(Pool pool, agent.Allocate(BlockLayout(bytes), Memory::kHost));
    std::memset(pool.kv_buffers().data_ptrs.front(), 1, bytes);
    return Endpoint{bytes, std::move(agent), std::move(pool)};
  }

  int64_t bytes;
  Agent agent;
  Pool pool;
};

class ReadServer : public CeilingServer {
 public:
  ReadServer(Endpoint endpoint, int port) : endpoint_(std::move(endpoint)), port_(port) {}
  int port() const override { return port_; }

 private:
  Endpoint endpoint_;
  int port_;
};

}  // namespace

Result<std::unique_ptr<CeilingServer>> ServeReads(const Address& host, int64_t round_bytes) {
  KVHAUL_ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Open(host, round_bytes));
  for (int read = 0; read <= kMaxTrials; ++read) {
    KVHAUL_RETURN_IF_ERROR(endpoint.agent.Send(KeyOf(read), endpoint.pool, WholeBlock()).status());
  }
  KVHAUL_ASSIGN_OR_RETURN(const Address address, Address::Parse(endpoint.agent.address()));
  return {std::make_unique<ReadServer>(std::move(endpoint), address.port)};
}

Result<Ceiling> MeasureReads(const Address& host, const Address& server, int64_t round_bytes,
                             std::chrono::milliseconds timeout) {
  KVHAUL_ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Open(host, round_bytes));
  KVHAUL_ASSIGN_OR_RETURN(const Peer peer,
                          endpoint.agent.Connect(server.ToString(), {.timeout = timeout}));
  int reads = 0;
  const auto read = [&]() -> Status {
    KVHAUL_ASSIGN_OR_RETURN(const Transfer transfer,
                            endpoint.agent.Receive(peer, KeyOf(reads++), endpoint.pool,
                                                   WholeBlock(), {.timeout = timeout}));
    return transfer.Wait();
  };
  KVHAUL_RETURN_IF_ERROR(read());  // Opens the link.
  KVHAUL_ASSIGN_OR_RETURN(const double speed, BestGbPerS(endpoint.bytes, read));
  return Ceiling{speed, "one contiguous RDMA read"};
}

}  // namespace kvhaul::cli
