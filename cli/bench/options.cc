#include "cli/bench/options.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <span>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_join.h"
#include "cli/bench/host_memory.h"
#include "cli/bench/trace.h"

namespace kvhaul::cli {
namespace {

constexpr char kDefaultModel[] = "demo-hybrid";
constexpr int64_t kDefaultRequests = 8;
constexpr int64_t kMaxRequests = 1'000'000;
constexpr int kMaxConcurrency = 1024;
constexpr int kMaxSideRanks = 64;  // A side's processes share one machine.

Status CheckCombination(const BenchOptions& options) {
  if (options.tokens && options.trace) return Invalid("give --tokens or --trace, not both");
  if (options.role == Role::kPrefill && !options.listen) {
    return Invalid("--role prefill needs --listen HOST:PORT");
  }
  if (options.role == Role::kDecode && !options.peer) {
    return Invalid("--role decode needs --peer HOST:PORT");
  }
  if (options.peer && options.role != Role::kDecode) return Invalid("--peer needs --role decode");
  if (options.listen && !options.role) return Invalid("--listen needs --role");
  if (options.prefill_time.count() > 0 && options.role) {
    return Invalid(
        "--prefill-time needs the one clock of one machine, so it cannot go with --role");
  }
  if (options.prefill_time.count() > 0 && options.alongside) {
    return Invalid("give --prefill-time or --alongside, not both");
  }
  return {};
}

Status CheckAlongside(const Deployment& deployment, std::optional<Role> role) {
  if (deployment.decode.memory == Memory::kDevice) {
    return Invalid(
        "--alongside measures the way through host memory, so --decode cannot have "
        "memory=cuda");
  }
  if (role == Role::kDecode) return {};
  if (deployment.prefill.memory != Memory::kDevice) {
    return Invalid("--alongside needs the prefill pools on a GPU, and ",
                   GpuCount() == 0 ? "this machine has none" : "--prefill puts them elsewhere");
  }
  if (deployment.prefill.ranks() > GpuCount()) {
    return Invalid("--alongside needs a GPU for each of the ", deployment.prefill.ranks(),
                   " prefill ranks, and this machine has ", GpuCount());
  }
  return {};
}

Result<std::vector<int64_t>> RequestLengths(const BenchOptions& options) {
  const int64_t requests = options.requests.value_or(kDefaultRequests);
  const int64_t clip = options.max_tokens.value_or(std::numeric_limits<int64_t>::max());
  if (!options.trace) {
    return std::vector<int64_t>(requests, std::min(options.tokens.value_or(kDefaultTokens), clip));
  }

  const std::string name = "--trace " + Quoted(*options.trace);
  std::ifstream file(*options.trace);
  if (!file) return SystemError(Code::kInvalidArgument, name);
  Result<std::vector<int64_t>> lengths = ReadTrace(file, requests);
  KVHAUL_RETURN_IF_ERROR(Within(lengths.status(), name));
  if (options.requests && std::ssize(*lengths) < requests) {
    return Invalid(name, " holds ", lengths->size(), " requests, and --requests is ", requests);
  }
  for (int64_t& length : *lengths) {
    length = std::min(length, clip);
    if (length > kMaxTokens) {
      return Invalid(name, " has a request of ", length, " tokens, and the limit is ", kMaxTokens,
                     "; --max-tokens clips it");
    }
  }
  return lengths;
}

std::string Digest(std::string_view text) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text)), absl::kZeroPad8));
}

// By what the flags come to, since each machine may keep its files elsewhere.
Result<std::map<std::string, std::string>> SharedFlags(const Job& job,
                                                       std::span<const int64_t> lengths) {
  const Deployment& deployment = job.deployment;
  KVHAUL_ASSIGN_OR_RETURN(const Layout plain, Layout::ForModel(deployment.model));
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  const std::string tokens = shortest == longest
                                 ? absl::StrCat(longest)
                                 : absl::StrCat(shortest, " to ", longest, " tokens (digest ",
                                                Digest(absl::StrJoin(lengths, ",")), ")");
  return std::map<std::string, std::string>{
      {"--model", absl::StrCat(Quoted(plain.model), " (digest ", Digest(plain.ToJson()), ")")},
      {"--kv-dtype", std::string(NameOf(deployment.kv_dtype.value_or(deployment.model.dtype)))},
      {"--prefill", deployment.prefill.ToString()},
      {"--decode", deployment.decode.ToString()},
      {"--requests", absl::StrCat(lengths.size())},
      {"--tokens, --trace or --max-tokens", tokens},
      {"--path", std::string(NameOf(job.path))},
      {"--idle", Seconds(job.idle.count() / 1e3)},
      {"--alongside", job.alongside ? "on" : "off"},
  };
}

// Whether this machine can run these sides.
Status CheckMachine(const Job& job, std::span<const Role> roles) {
  double total = 0;
  std::vector<std::string> parts;
  for (Role role : roles) {
    const Side& side = job.deployment.side(role);
    if (side.ranks() > kMaxSideRanks) {
      return Invalid("--", RoleName(role), " has ", side.ranks(), " ranks, and bench runs up to ",
                     kMaxSideRanks);
    }
    if (side.memory != Memory::kHost && GpuCount() == 0) {
      return Invalid("--", RoleName(role), ": memory=", MemoryName(*side.memory),
                     " needs a GPU, and this machine has none");
    }
    double bytes = 0;
    for (const Layout& layout : job.schedule.layouts(role)) bytes += layout.PoolBytes();
    total += bytes;
    parts.push_back(absl::StrCat(Bytes(bytes), " for the ", RoleName(role), " pools",
                                 side.memory == Memory::kDevice ? "' copies on the host" : ""));
  }
  const double available = AvailableHostBytes();
  if (total <= available) return {};
  return Error(Code::kResourceExhausted, "the run does not fit in memory: it needs ",
               absl::StrJoin(parts, " and "), ", and ", Bytes(available),
               " is available; lower --tokens, --max-tokens or the page size");
}

}  // namespace

std::vector<Flag> BenchOptions::Flags() {
  const auto sums = OneOf<Checksums>({{"staged", Checksums::kStaged},
                                      {"always", Checksums::kAlways},
                                      {"never", Checksums::kNever}});
  const auto roles = OneOf<Role>({{"prefill", Role::kPrefill}, {"decode", Role::kDecode}});
  std::vector<Flag> flags = deployment.Flags();
  flags.insert(
      flags.end(),
      {{"--tokens", "N", "The length of each request (8192)", Into(&tokens, CountUpTo(kMaxTokens))},
       {"--trace", "FILE", "Take the lengths from a Mooncake trace", Into(&trace, ParseText)},
       {"--requests", "R", "How many requests (8)", Into(&requests, CountUpTo(kMaxRequests))},
       {"--max-tokens", "N", "Clip longer requests", Into(&max_tokens, CountUpTo(kMaxTokens))},
       {"--concurrency", "C", "Receives in flight on each decode rank (8)",
        Into(&concurrency, CountUpTo(kMaxConcurrency))},
       {"--path", "PATH", "auto, mapped, direct, staged or nccl (auto)", Into(&path, ParsePath)},
       {"--checksums", "WHEN", "staged, always or never (staged)", Into(&checksums, sums)},
       {"--token-file", "FILE", "The secret that both sides must have",
        Into(&token, ReadTokenFile)},
       {"--timeout", "TIME", "The limit on connecting, and on each transfer (30s)",
        Into(&timeout, ParseTime)},
       {"--idle", "TIME", "Pause this long at the end, and report the CPU used meanwhile",
        Into(&idle, ParseTime)},
       {"--prefill-time", "TIME", "Stream each request layer by layer over this time",
        Into(&prefill_time, ParseTime)},
       {"--alongside", "", "Report how much the transfers slow matrix products on prefill's GPUs",
        Into(&alongside, [](std::string_view) { return Result(true); })},
       {"--role", "ROLE", "Run only the prefill or the decode side", Into(&role, roles)},
       {"--listen", "HOST:PORT", "Where this side listens", Into(&listen, Address::Parse)},
       {"--peer", "HOST:PORT", "Where the prefill side listens", Into(&peer, Address::Parse)}});
  return flags;
}

Result<Job> BenchOptions::ToJob() const {
  KVHAUL_RETURN_IF_ERROR(CheckCombination(*this));
  KVHAUL_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, RequestLengths(*this));
  Job job = {.deployment = deployment,
             .requests = std::ssize(lengths),
             .path = path,
             .checksums = checksums,
             .token = token,
             .concurrency = concurrency,
             .timeout = timeout,
             .idle = idle,
             .prefill_time = prefill_time,
             .alongside = alongside,
             .alone = role.has_value()};
  if (deployment.model.layers == 0) {
    KVHAUL_ASSIGN_OR_RETURN(job.deployment.model, Model::Load(kDefaultModel));
  }
  if (alongside && !deployment.decode.memory) job.deployment.decode.memory = Memory::kHost;
  for (Side* side : {&job.deployment.prefill, &job.deployment.decode}) {
    if (!side->memory) side->memory = GpuCount() > 0 ? Memory::kDevice : Memory::kHost;
  }
  if (alongside) KVHAUL_RETURN_IF_ERROR(CheckAlongside(job.deployment, role));
  KVHAUL_ASSIGN_OR_RETURN(job.schedule, Schedule::For(job.deployment, lengths));
  KVHAUL_RETURN_IF_ERROR(
      CheckMachine(job, role ? std::vector{*role} : std::vector{Role::kPrefill, Role::kDecode}));
  KVHAUL_ASSIGN_OR_RETURN(job.shared_flags, SharedFlags(job, lengths));

  KVHAUL_ASSIGN_OR_RETURN(const Layout whole, job.deployment.Unsharded());
  for (int64_t length : job.schedule.rounds.front().lengths) {
    job.round_bytes += whole.RequestBytes(length);
  }

  const Address prefill = peer.value_or(listen.value_or(Address()));
  KVHAUL_ASSIGN_OR_RETURN(const Address listener, prefill.ListenerToReach());
  job.listen = listen.value_or(listener);
  job.loopback = listener.host == "127.0.0.1" || listener.host == "::1";
  return job;
}

}  // namespace kvhaul::cli
