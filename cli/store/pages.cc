#include "cli/store/pages.h"

#include "base/metrics.h"
#include "cli/json.h"

namespace kvhaul::cli {
namespace {

Page Health(const Census& census) {
  return census.draining ? Page{503, "text/plain", "draining\n"} : Page{200, "text/plain", "ok\n"};
}

Page StatusPage(const Agent& agent, const Pool& pool, const Census& census) {
  Json json = {{"state", census.draining ? "draining" : "serving"},
               {"address", agent.address()},
               {"entries", census.stored},
               {"arriving", census.arriving},
               {"stored_bytes", census.stored_bytes},
               {"capacity_bytes", pool.layout().PoolBytes()},
               {"waiting_receivers", census.waiting_receivers},
               {"refusals", census.refusals},
               {"removals", census.removals}};
  for (const Census::Pages& pages : census.pages) {
    json["pages"][pages.group] = {{"all", pages.all}, {"free", pages.free}};
  }
  json["pool"] = Json::parse(pool.ToJson());
  return {200, "application/json", JsonLine(json)};
}

Page Metrics(const Agent& agent, const Census& census) {
  using enum prometheus::MetricType;
  MetricsPage page;
  auto& entries = page.Family("kvhaul_store_entries", Gauge, "Requests in the node agent.");
  AddSample(entries, census.stored, {{"state", "stored"}});
  AddSample(entries, census.arriving, {{"state", "arriving"}});
  AddSample(page.Family("kvhaul_store_bytes", Gauge, "Payload of the stored requests."),
            census.stored_bytes);
  AddSample(
      page.Family("kvhaul_store_waiting_receivers", Gauge, "Receives of keys that are not stored."),
      census.waiting_receivers);
  auto& pages = page.Family("kvhaul_store_pages", Gauge, "Pages, or state slots, of each group.");
  for (const Census::Pages& group : census.pages) {
    AddSample(pages, group.all - group.free, {{"group", group.group}, {"state", "used"}});
    AddSample(pages, group.free, {{"group", group.group}, {"state", "free"}});
  }
  auto& refusals =
      page.Family("kvhaul_store_refusals_total", Counter, "Requests that were not taken.");
  for (const auto& [cause, count] : census.refusals) AddSample(refusals, count, {{"cause", cause}});
  auto& removals = page.Family("kvhaul_store_removals_total", Counter, "Entries that have gone.");
  for (const auto& [cause, count] : census.removals) AddSample(removals, count, {{"cause", cause}});
  return {200, "text/plain; version=0.0.4; charset=utf-8", agent.Metrics() + page.ToString()};
}

}  // namespace

HttpServer::Pages PagesOf(const Agent& agent, const Pool& pool, const Store& store) {
  return {{"/healthz", [&] { return Health(store.Count()); }},
          {"/status", [&] { return StatusPage(agent, pool, store.Count()); }},
          {"/metrics", [&] { return Metrics(agent, store.Count()); }}};
}

}  // namespace kvhaul::cli
