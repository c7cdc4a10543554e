#include "engine/agent/meters.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/metrics.h"

namespace kvhaul::engine {
namespace {

using prometheus::MetricType;

prometheus::ClientMetric::Histogram HistogramOf(const Meters::Direction& direction) {
  prometheus::ClientMetric::Histogram histogram = {.sample_sum = direction.seconds};
  for (size_t i = 0; i < direction.buckets.size(); ++i) {
    histogram.sample_count += direction.buckets[i];
    histogram.bucket.push_back({histogram.sample_count, i < Meters::kBucketSeconds.size()
                                                            ? Meters::kBucketSeconds[i]
                                                            : HUGE_VAL});
  }
  return histogram;
}

}  // namespace

void Meters::Count(bool is_send, const Outcome& outcome, Duration elapsed) {
  Direction& direction = is_send ? sends : receives;
  ++direction.transfers[outcome.status.code()];
  if (!outcome.status.ok()) return;
  const double seconds = std::chrono::duration<double>(elapsed).count();
  direction.bytes += outcome.bytes;
  direction.seconds += seconds;
  ++direction.buckets[std::ranges::lower_bound(kBucketSeconds, seconds) - kBucketSeconds.begin()];
  for (const PathStats& part : outcome.paths) path_bytes[{part.path, part.wire}] += part.bytes;
  fallbacks += std::ranges::any_of(outcome.paths, &PathStats::fell_back) ? 1 : 0;
}

std::string Meters::ToPrometheus() const {
  MetricsPage page;
  auto& transfers = page.Family("kvhaul_transfers_total", MetricType::Counter,
                                "Transfers that have ended, by result.");
  auto& bytes =
      page.Family("kvhaul_bytes_total", MetricType::Counter, "Payload of transfers that were OK.");
  auto& seconds = page.Family("kvhaul_transfer_seconds", MetricType::Histogram,
                              "From the call to the end, of transfers that were OK.");
  for (const auto& [name, direction] :
       {std::pair("send", &sends), std::pair("receive", &receives)}) {
    for (const auto& [code, count] : direction->transfers) {
      AddSample(
          transfers, count,
          {{"direction", name}, {"result", absl::AsciiStrToLower(absl::StatusCodeToString(code))}});
    }
    AddSample(bytes, direction->bytes, {{"direction", name}});
    seconds.metric.push_back(
        {.label = {{"direction", name}}, .histogram = HistogramOf(*direction)});
  }
  auto& paths = page.Family("kvhaul_path_bytes_total", MetricType::Counter,
                            "Payload received, by path and wire.");
  for (const auto& [way, count] : path_bytes) {
    AddSample(paths, count, {{"path", std::string(NameOf(way.first))}, {"wire", way.second}});
  }
  AddSample(page.Family("kvhaul_fallbacks_total", MetricType::Counter,
                        "Receives that fell back to a slower path."),
            fallbacks);
  AddSample(
      page.Family("kvhaul_transfers_live", MetricType::Gauge, "Transfers that have not ended."),
      live);
  auto& pools =
      page.Family("kvhaul_pool_bytes", MetricType::Gauge, "Registered memory, by the pool's name.");
  // A label must be UTF-8, and a name need not be.
  for (const auto& [name, count] : pool_bytes)
    AddSample(pools, count, {{"pool", absl::CHexEscape(name)}});
  return page.ToString();
}

}  // namespace kvhaul::engine
