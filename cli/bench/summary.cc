#include "cli/bench/summary.h"

#include <string>
#include <vector>

#include "absl/strings/str_format.h"

namespace kvhaul::cli {
namespace {

std::string Describe(const Side& side, Memory memory) {
  return absl::StrCat(side.ToString(), ",memory=", MemoryName(memory));
}

std::string FailureOf(const Tally& tally) {
  if (tally.mismatched_bytes() > 0) return absl::StrCat(tally.mismatched_bytes(), " wrong bytes");
  if (tally.failed() == 0) return "";
  return absl::StrCat(tally.failed(), " of ", tally.requests(),
                      " requests failed: ", tally.error());
}

}  // namespace

Report Summarize(const Job& job, Memory prefill_memory, const Tally& tally,
                 const std::optional<Ceiling>& ceiling) {
  const Deployment& deployment = job.deployment;
  const std::string prefill = Describe(deployment.prefill, prefill_memory);
  const std::string decode = Describe(deployment.decode, *deployment.decode.memory);
  const Carrier carrier = tally.main_carrier();
  const std::string_view path = carrier.wire.empty() ? "" : NameOf(carrier.path);

  Report report = {.json = {{"model", deployment.model.name},
                            {"prefill", prefill},
                            {"decode", decode},
                            {"requests", tally.requests()},
                            {"failed", tally.failed()},
                            {"bytes", tally.bytes()},
                            {"mismatched_bytes", tally.mismatched_bytes()},
                            {"seconds", tally.seconds()},
                            {"gb_per_s", tally.gb_per_s()},
                            {"p50_ms", tally.LatencyMs(50)},
                            {"p99_ms", tally.LatencyMs(99)},
                            {"path", path},
                            {"wire", carrier.wire},
                            {"reason", carrier.reason},
                            {"ceiling_gb_per_s", ceiling ? Json(ceiling->gb_per_s) : Json()},
                            {"ceiling", ceiling ? Json(ceiling->medium) : Json()}},
                   .failure = FailureOf(tally)};
  if (!report.failure.empty()) report.json["error"] = report.failure;

  std::vector<Row> rows = {
      {"model", deployment.model.name},
      {"prefill", prefill},
      {"decode", decode},
      {"requests", absl::StrCat(tally.requests(), ", of which ", tally.failed(), " failed")},
      {"moved", absl::StrCat(Bytes(tally.bytes()), ", with ", tally.mismatched_bytes(),
                             " wrong or stray bytes")},
  };
  if (tally.bytes() > 0) {
    rows.push_back({"path", absl::StrCat(path, " over ", carrier.wire, ": ", carrier.reason)});
    rows.push_back({"latency", absl::StrCat("p50 ", Seconds(tally.LatencyMs(50) / 1e3), ", p99 ",
                                            Seconds(tally.LatencyMs(99) / 1e3))});
    rows.push_back({"speed", absl::StrFormat("%.2f GB/s", tally.gb_per_s())});
  }
  if (ceiling) {
    rows.push_back({"ceiling", absl::StrFormat("%.2f GB/s (%s), of which the run reached %.0f%%",
                                               ceiling->gb_per_s, ceiling->medium,
                                               100 * tally.gb_per_s() / ceiling->gb_per_s)});
  }
  report.text = Table(rows);
  return report;
}

}  // namespace kvhaul::cli
