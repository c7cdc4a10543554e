// Numbers that are kept elsewhere, in Prometheus's text format.

#ifndef KVHAUL_BASE_METRICS_H_
#define KVHAUL_BASE_METRICS_H_

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace kvhaul {

class MetricsPage {
 public:
  prometheus::MetricFamily& Family(std::string name, prometheus::MetricType type,
                                   std::string help) {
    return families_.emplace_back(std::move(name), std::move(help), type);
  }

  std::string ToString() const {
    return prometheus::TextSerializer().Serialize({families_.begin(), families_.end()});
  }

 private:
  std::deque<prometheus::MetricFamily> families_;
};

// To a family of counters, or of gauges.
inline void AddSample(prometheus::MetricFamily& family, double value,
                      std::vector<prometheus::ClientMetric::Label> labels = {}) {
  family.metric.push_back({.label = std::move(labels), .counter = {value}, .gauge = {value}});
}

}  // namespace kvhaul

#endif  // KVHAUL_BASE_METRICS_H_
