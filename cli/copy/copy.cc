#include "cli/copy/copy.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "cli/bench/host_memory.h"
#include "cli/bench/progress_bar.h"
#include "cli/copy/cases.h"
#include "cli/copy/rig.h"
#include "kvhaul/slots.h"

namespace kvhaul::cli {
namespace {

// A pool and a block at each end, and with a GPU a pinned block too.
Status CheckMemory() {
  const int64_t needed = (GpuCount() > 0 ? 6 : 4) * CopyRig::kBlockBytes;
  const int64_t available = AvailableHostBytes();
  if (needed <= available) return {};
  return Error(Code::kResourceExhausted, "the run does not fit in memory: it needs ", Bytes(needed),
               ", and ", Bytes(available), " is available");
}

// One slot at a time, from a pool that is half full.
Result<double> TimeSlot() {
  constexpr int kSlots = 1 << 20;
  constexpr int kTurns = 100'000;
  KVHAUL_ASSIGN_OR_RETURN(SlotAllocator allocator, SlotAllocator::Create(kSlots));
  std::vector<int32_t> held(kSlots / 2);
  KVHAUL_RETURN_IF_ERROR(allocator.Allocate(held));
  const auto churn = [&](int) -> Status {
    for (uint32_t turn = 0; turn < kTurns; ++turn) {
      const std::span slot(&held[turn * 7919 % held.size()], 1);
      KVHAUL_RETURN_IF_ERROR(allocator.Free(slot));
      KVHAUL_RETURN_IF_ERROR(allocator.Allocate(slot));
    }
    return {};
  };
  KVHAUL_ASSIGN_OR_RETURN(const Timing timing, TimeOnHost(churn));
  return timing.seconds / kTurns;
}

void AddCase(const CopyCase& copy, const CopyResult& result, Report& report,
             std::vector<Row>& rows) {
  const double speed = result.bytes / 1e9 / result.copy.seconds;
  const double ceiling = result.bytes / 1e9 / result.ceiling.seconds;
  report.json["cases"].push_back({{"name", copy.name},
                                  {"kind", copy.state() ? "state" : "kv"},
                                  {"row_bytes", copy.row_bytes},
                                  {"direction", copy.direction.name},
                                  {"blocks", copy.blocks},
                                  {"bytes", result.bytes},
                                  {"gb_per_s", speed},
                                  {"ceiling_gb_per_s", ceiling},
                                  {"call_us", result.copy.call_seconds * 1e6},
                                  {"mismatched_bytes", result.mismatched_bytes}});
  rows.push_back({copy.name, absl::StrFormat("%.1f", speed), absl::StrFormat("%.1f", ceiling),
                  absl::StrFormat("%.2f", speed / ceiling), Seconds(result.copy.call_seconds),
                  absl::StrCat(result.mismatched_bytes)});
  if (result.mismatched_bytes > 0 && report.failure.empty()) {
    report.failure = absl::StrCat(copy.name, ": ", result.mismatched_bytes, " wrong bytes");
  }
}

class CopyCommand : public Command {
 public:
  Usage Describe() override {
    return {.name = "copy",
            .summary = "Time local copies, beside one contiguous copy",
            .flags = {{"--filter", "TEXT", "Run only the cases whose name contains this",
                       Into(&filter_, ParseText)}},
            .parent = "bench"};
  }

  Result<Report> Run(bool interactive) override {
    std::vector<CopyCase> cases = CopyCases(GpuCount() > 0);
    const std::string example = cases.front().name;
    std::erase_if(cases,
                  [&](const CopyCase& copy) { return !absl::StrContains(copy.name, filter_); });
    if (cases.empty()) {
      return Invalid("--filter ", Quoted(filter_), " matches no case",
                     GpuCount() > 0 ? "" : " that runs without a GPU", "; names are like ",
                     example);
    }
    KVHAUL_RETURN_IF_ERROR(CheckMemory());
    KVHAUL_ASSIGN_OR_RETURN(const double slot_seconds, TimeSlot());
    CopyRig rig;

    Report report = {.json = {{"cases", Json::array()}, {"slot_ns", slot_seconds * 1e9}}};
    std::vector<Row> rows = {{"case", "GB/s", "ceiling", "ratio", "call", "wrong bytes"}};
    const ProgressBar bar(std::ssize(cases), interactive, "cases");
    for (const CopyCase& copy : cases) {
      bar.Show(std::ssize(report.json["cases"]));
      const Result<CopyResult> result = rig.Run(copy);
      if (!result.ok()) {
        report.failure = Within(result.status(), copy.name).message();
        break;
      }
      AddCase(copy, *result, report, rows);
    }
    if (!report.failure.empty()) report.json["error"] = report.failure;
    report.text = Table(rows) + absl::StrFormat("\nA slot is allocated and freed in %.0f ns.\n",
                                                slot_seconds * 1e9);
    return report;
  }

 private:
  std::string filter_;
};

}  // namespace

std::unique_ptr<Command> NewCopyCommand() { return std::make_unique<CopyCommand>(); }

}  // namespace kvhaul::cli
