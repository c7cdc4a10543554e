#include "engine/protocol/paths.h"

#include <array>

#include "absl/strings/str_cat.h"

namespace kvhaul {

std::string_view NameOf(Path path) {
  constexpr std::array<std::string_view, 5> kNames = {"auto", "mapped", "direct", "staged", "nccl"};
  return kNames.at(static_cast<size_t>(path));
}

namespace engine {
namespace {

// One thread posts a read in about half a microsecond, in which a 400G NIC moves 25 KB.
constexpr int64_t kShortestDirectRun = 32 << 10;
// Even when forced, a transposition is not read one element at a time.
constexpr int64_t kShortestForcedRun = 64;

bool OnDevice(Memory memory) { return memory == Memory::kDevice; }

// These are empty if the path is available.
std::string_view WhyNotMapped(const Circumstances& given) {
  if (given.mapped == nullptr) return given.why_not_mapped;
  if (OnDevice(given.from) && !OnDevice(given.to)) return "a host pool cannot map GPU memory";
  if (!OnDevice(given.from) && OnDevice(given.to) && !given.mapped->gpu_can_read_host) {
    return "the source's host memory is not pinned";
  }
  return {};
}

std::string_view WhyNotDirect(const Circumstances& given) {
  return given.medium.host_wire == Wire::kRdma ? given.why_no_keys : "the link is not RDMA";
}

Choice Mapped(const Circumstances& given, std::string reason) {
  const Wire between_processes = OnDevice(given.from) ? Wire::kCudaIpc : Wire::kSharedMemory;
  return {Path::kMapped, given.mapped->in_process ? Wire::kLocal : between_processes,
          std::move(reason)};
}

Choice Staged(const Circumstances& given, std::string reason, bool fell_back = false) {
  Wire wire = given.medium.host_wire;
  if (given.medium.cuda_ipc && OnDevice(given.from) && OnDevice(given.to)) wire = Wire::kCudaIpc;
  // A GPU would need the source's ring pinned in this process too.
  if (given.medium.shared_ring && !OnDevice(given.to)) wire = Wire::kSharedRing;
  return {Path::kStaged, wire, std::move(reason), fell_back};
}

Choice DirectIfLong(const Circumstances& given, int64_t run_bytes, int64_t shortest,
                    std::string reason) {
  if (run_bytes >= shortest) return {Path::kDirect, Wire::kRdma, std::move(reason)};
  return Staged(given, absl::StrCat("its runs are under ", shortest, " bytes"));
}

Choice ChooseFreely(const Circumstances& given, absl::FunctionRef<int64_t()> run_bytes) {
  const std::string_view why_not_mapped = WhyNotMapped(given);
  if (why_not_mapped.empty()) return Mapped(given, "the source is on this machine");
  const std::string_view why_not_direct = WhyNotDirect(given);
  Choice choice = why_not_direct.empty()
                      ? DirectIfLong(given, run_bytes(), kShortestDirectRun, "RDMA, and long runs")
                      : Staged(given, absl::StrCat("not direct: ", why_not_direct),
                               given.medium.host_wire == Wire::kRdma);
  if (given.same_machine) {
    choice.reason = absl::StrCat("not mapped: ", why_not_mapped, "; ", choice.reason);
    choice.fell_back = true;
  }
  return choice;
}

absl::Status NotAvailable(Path path, std::string_view why) {
  return absl::FailedPreconditionError(
      absl::StrCat("the ", NameOf(path), " path is not available: ", why));
}

}  // namespace

std::string_view NameOf(Wire wire) {
  constexpr std::array<std::string_view, 7> kNames = {"tcp",  "shm", "rdma", "cuda_ipc",
                                                      "nccl", "shm", "local"};
  return kNames.at(static_cast<size_t>(wire));
}

bool IsStagingWire(int wire) { return wire >= 0 && wire < static_cast<int>(Wire::kLocal); }

bool CanCarry(Wire wire, Memory memory) {
  return OnDevice(memory) || (wire != Wire::kCudaIpc && wire != Wire::kNccl);
}

wire::Access AccessFor(const wire::Access& all, const Link& link) {
  wire::Access access = all;
  const auto asked = static_cast<Path>(link.peer().path());
  const auto withhold_sharing = [&](std::string_view why) {
    access.clear_sharing();
    access.set_no_sharing(why);
  };
  if (asked != Path::kAuto && asked != Path::kMapped) withhold_sharing("it was not asked for");
  if (!link.same_machine()) withhold_sharing("the source is on another machine");
  if ((asked != Path::kAuto && asked != Path::kDirect) ||
      link.channel().medium().host_wire != Wire::kRdma) {
    access.clear_keys();
    access.set_no_keys("the source does not reach this rank by RDMA");
  }
  if (!GivesAccess(access)) {
    access.clear_kv_addresses();
    access.clear_state_addresses();
  }
  return access;
}

absl::StatusOr<Choice> ChoosePath(const Circumstances& given,
                                  absl::FunctionRef<int64_t()> run_bytes) {
  constexpr std::string_view kForced = "it was forced";
  switch (given.forced) {
    case Path::kAuto:
      break;
    case Path::kMapped:
      if (const auto why = WhyNotMapped(given); !why.empty())
        return NotAvailable(given.forced, why);
      return Mapped(given, std::string(kForced));
    case Path::kDirect:
      if (const auto why = WhyNotDirect(given); !why.empty())
        return NotAvailable(given.forced, why);
      return DirectIfLong(given, run_bytes(), kShortestForcedRun, std::string(kForced));
    case Path::kStaged:
      return Staged(given, std::string(kForced));
    case Path::kNccl:
      if (!OnDevice(given.from) || !OnDevice(given.to)) {
        return NotAvailable(given.forced, "it needs both pools in GPU memory");
      }
      return Choice{Path::kNccl, Wire::kNccl, std::string(kForced)};
  }
  return ChooseFreely(given, run_bytes);
}

}  // namespace engine
}  // namespace kvhaul
