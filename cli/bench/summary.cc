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

// What the transfers cost the processes that make them, and the model.
void AddCosts(const Job& job, const Tally& tally, Json& json, std::vector<Row>& rows) {
  json["send_call_us"] = tally.send_call_us();
  json["receive_call_us"] = tally.receive_call_us();
  if (tally.bytes() == 0) return;
  std::string calls = absl::StrFormat("Send %.1f us, Receive %.1f us", tally.send_call_us(),
                                      tally.receive_call_us());
  if (job.prefill_time.count() > 0) {
    const double layer_ms = tally.baseline_ms() / job.deployment.model.layers;
    json["publish_call_us"] = tally.publish_call_us();
    json["exposed_ms"] = tally.exposed_ms();
    json["layer_ms"] = layer_ms;
    absl::StrAppendFormat(&calls, ", Publish %.1f us", tally.publish_call_us());
    rows.push_back({"exposed", absl::StrFormat("%.3f ms after the last layer; one layer takes %.3f "
                                               "ms to move",
                                               tally.exposed_ms(), layer_ms)});
  }
  if (job.alongside) {
    const double slowdown = 100 * (tally.model_beside_ms() / tally.model_alone_ms() - 1);
    json["model_alone_ms"] = tally.model_alone_ms();
    json["model_beside_ms"] = tally.model_beside_ms();
    json["model_slowdown_percent"] = slowdown;
    json["model_overlap_percent"] = tally.model_overlap_percent();
    rows.push_back(
        {"products", absl::StrFormat("%.1f ms alone, %.1f ms beside the transfers: %+.1f%%. Sends "
                                     "ran for %.0f%% of that time",
                                     tally.model_alone_ms(), tally.model_beside_ms(), slowdown,
                                     tally.model_overlap_percent())});
  }
  rows.push_back({"calls", calls});
  if (const std::optional<double> percent = tally.idle_cpu_percent()) {
    json["idle_cpu_percent"] = *percent;
    rows.push_back({"idle", absl::StrFormat("%.2f%% of a core on the busiest rank", *percent)});
  }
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
  AddCosts(job, tally, report.json, rows);
  report.text = Table(rows);
  return report;
}

}  // namespace kvhaul::cli
