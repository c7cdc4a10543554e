#include "engine/agent/setup.h"

#include <algorithm>

#include "absl/random/random.h"
#include "base/status_macros.h"
#include "engine/limits.h"
#include "engine/status.h"
#include "transport/memory/cuda.h"
#include "transport/memory/export.h"
#include "transport/nccl/library.h"
#include "transport/ucx/worker.h"

namespace kvhaul::engine {
namespace {

using transport::Address;
using transport::HostPort;

constexpr int kMaxThreads = 64;

absl::StatusOr<Address> Resolve(std::string_view text) {
  KVHAUL_ASSIGN_OR_RETURN(const HostPort name, HostPort::Parse(text));
  return Address::Resolve(name);
}

absl::StatusOr<Address> TowardsLeader(const AgentOptions& options) {
  KVHAUL_ASSIGN_OR_RETURN(const Address leader, Resolve(options.leader));
  return leader.LocalEnd();
}

int ThreadsFor(const AgentOptions& options, int most) {
  return options.threads != 0 ? options.threads : std::clamp(transport::UsableCores() / 2, 1, most);
}

// A name may not exist yet.
std::optional<Address> TryToResolve(std::string_view text) {
  const absl::StatusOr<Address> address = Resolve(text);
  return address.ok() ? std::optional(*address) : std::nullopt;
}

absl::StatusOr<Address> ListenAddress(const AgentOptions& options) {
  if (!options.listen.empty()) return Resolve(options.listen);
  if (options.leader.empty()) return Resolve("127.0.0.1:0");
  return options.rank == 0 ? Resolve(options.leader) : TowardsLeader(options);
}

absl::StatusOr<HostPort> AdvertisedAddress(const AgentOptions& options, const Address& bound) {
  HostPort name = bound.name();
  if (!options.advertise.empty()) {
    KVHAUL_ASSIGN_OR_RETURN(const HostPort given, HostPort::Parse(options.advertise));
    name = {given.host, given.port != 0 ? given.port : name.port};
  } else if (bound.is_wildcard() && !options.leader.empty()) {
    KVHAUL_ASSIGN_OR_RETURN(const Address local, TowardsLeader(options));
    // A wildcard tells receivers to look on the leader's host.
    if (!local.is_loopback()) name.host = local.name().host;
  }
  return name;
}

}  // namespace

absl::Status CheckOptions(const AgentOptions& options) {
  if (options.ranks < 1 || options.ranks > kMaxRanks) {
    return Invalid("an instance has 1 to ", kMaxRanks, " ranks, not ", options.ranks);
  }
  if (options.rank < 0 || options.rank >= options.ranks) {
    return Invalid("rank ", options.rank, " is not among the instance's ", options.ranks);
  }
  if (options.instance.size() > kMaxNameBytes || (options.ranks > 1 && options.instance.empty())) {
    return Invalid("an instance of several ranks needs a name, of up to ", kMaxNameBytes, " bytes");
  }
  if (options.store && options.ranks != 1)
    return Invalid("a store has one rank, not ", options.ranks);
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return Invalid("threads is 0 to ", kMaxThreads, ", not ", options.threads);
  }
  for (const std::string& address : {options.leader, options.listen, options.advertise}) {
    if (!address.empty()) KVHAUL_RETURN_IF_ERROR(HostPort::Parse(address).status());
  }
  if (options.token.size() > kMaxNameBytes) {
    return Invalid("a token has at most ", kMaxNameBytes, " bytes, not ", options.token.size());
  }
  if (options.checksums > Checksums::kNever) return Invalid("there is no such choice of checksums");
  if (options.path > Path::kNccl) return Invalid("there is no such path");
  if (options.path == Path::kNccl) {
    return Within(GpuCount() == 0 ? absl::FailedPreconditionError("there is no GPU")
                                  : transport::Nccl::Load().status(),
                  "the nccl path is not available");
  }
  return absl::OkStatus();
}

int LanesFor(const AgentOptions& options) { return ThreadsFor(options, 4); }

absl::StatusOr<transport::Site> SiteOf(const AgentOptions& options) {
  KVHAUL_ASSIGN_OR_RETURN(const Address listen, ListenAddress(options));
  return transport::Site{
      .listen = listen,
      .must_reach = options.rank == 0 ? std::nullopt : TryToResolve(options.leader),
      .gpu = transport::CurrentGpu()};
}

absl::StatusOr<NodeConfig> ConfigFor(const AgentOptions& options, const Address& bound) {
  KVHAUL_ASSIGN_OR_RETURN(const HostPort address, AdvertisedAddress(options, bound));
  KVHAUL_ASSIGN_OR_RETURN(const Duration silence_limit,
                          CheckTimeout("silence_limit", options.silence_limit));
  const uint64_t incarnation = absl::Uniform<uint64_t>(absl::BitGen()) | 1;
  return NodeConfig{.instance = options.instance.empty()
                                    ? absl::StrCat("agent-", absl::Hex(incarnation))
                                    : options.instance,
                    .rank = options.rank,
                    .ranks = options.ranks,
                    .incarnation = incarnation,
                    .address = address.ToString(),
                    .leader = options.rank == 0 ? "" : options.leader,
                    .machine = transport::MachineId(),
                    .token = options.token,
                    .path = options.path,
                    .checksums = options.checksums,
                    .silence_limit = silence_limit,
                    .host_copiers = ThreadsFor(options, 8)};
}

absl::Status CheckAttachment(std::string_view attachment) {
  if (attachment.size() <= kMaxAttachmentBytes) return absl::OkStatus();
  return Invalid("an attachment has at most ", kMaxAttachmentBytes, " bytes, not ",
                 attachment.size());
}

absl::StatusOr<Duration> CheckTimeout(std::string_view name, std::chrono::milliseconds timeout) {
  if (timeout.count() <= 0) return Invalid(name, " must be positive, not ", timeout.count(), " ms");
  return std::min<std::chrono::milliseconds>(timeout, kLongestTimeout);
}

}  // namespace kvhaul::engine
