#include "cli/plan/picture.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

// Past this many decode ranks the grid would wrap, and the lists of ranks stand alone.
constexpr int kMaxGridColumns = 32;

struct Link {
  std::string_view name;
  double gb_per_s;
};
constexpr Link kLinks[] = {{"25 Gb/s", 3.125}, {"100 Gb/s", 12.5}, {"200 Gb/s", 25},
                           {"400 Gb/s", 50},   {"PCIe 5 x16", 63}, {"NVLink 4", 450}};

// All that one rank sends or receives.
struct Traffic {
  void Add(int peer, const RoutePlan& route) {
    peers.insert(std::ranges::upper_bound(peers, peer), peer);
    bytes += route.bytes;
    runs += route.runs;
  }

  std::vector<int> peers;
  int64_t bytes = 0;
  int64_t runs = 0;
};

std::string Interval(int64_t first, int64_t last) {
  return first == last ? absl::StrCat(first) : absl::StrCat(first, "-", last);
}

std::string LayersOf(const Layout& layout) {
  std::set<int> layers;
  for (const Group& group : layout.groups) {
    for (const Field& field : group.fields) {
      for (const Plane& plane : field.planes) layers.insert(plane.layer);
    }
  }
  return layers.empty() ? "-" : Interval(*layers.begin(), *layers.rbegin());
}

// The heads and tokens that a rank holds of the first group.
std::string ShareOf(const Layout& layout) {
  const Group& group = layout.groups.front();
  const Axis& heads = group.fields.front().axes.front();
  std::string share =
      heads.size == heads.total ? "all" : Interval(heads.begin, heads.begin + heads.size - 1);
  if (group.shard.ranks > 1) absl::StrAppend(&share, " (cp ", group.shard.rank, ")");
  return share;
}

std::string Ruler(int columns) {
  std::string ruler;
  for (int column = 0; column < columns; column += 4) absl::StrAppendFormat(&ruler, "%-5d", column);
  return ruler.substr(0, ruler.find_last_not_of(' ') + 1);
}

std::string GridLine(const Traffic& traffic, int columns) {
  std::string line;
  for (int column = 0; column < columns; ++column) {
    if (column > 0 && column % 4 == 0) line += ' ';
    line += std::ranges::binary_search(traffic.peers, column) ? '#' : '.';
  }
  return line;
}

std::string RankTable(Row header, std::span<const Layout> layouts, std::span<const Traffic> traffic,
                      int grid_columns) {
  std::vector<Row> rows = {std::move(header)};
  for (size_t rank = 0; rank < layouts.size(); ++rank) {
    const Traffic& own = traffic[rank];
    const double run_bytes = static_cast<double>(own.bytes) / std::max<int64_t>(own.runs, 1);
    rows.push_back({absl::StrCat(rank), LayersOf(layouts[rank]), ShareOf(layouts[rank]),
                    GridLine(own, grid_columns), Ranges(own.peers), Bytes(own.bytes),
                    own.runs == 0 ? "-" : absl::StrCat(own.runs, " x ", Bytes(run_bytes))});
  }
  return Table(rows);
}

std::string LinkTimes(std::span<const Traffic> sent, std::span<const Traffic> received) {
  int64_t total = 0;
  for (const Traffic& traffic : sent) total += traffic.bytes;
  const int64_t busiest = std::max(std::ranges::max(sent, {}, &Traffic::bytes).bytes,
                                   std::ranges::max(received, {}, &Traffic::bytes).bytes);
  std::vector<Row> rows = {{"link per rank"}, {"time"}};
  for (const Link& link : kLinks) {
    rows[0].emplace_back(link.name);
    rows[1].push_back(Seconds(busiest / (link.gb_per_s * 1e9)));
  }
  return absl::StrCat(Bytes(total), " moves in all. The busiest rank moves ", Bytes(busiest),
                      ", which bounds the time:\n", Table(rows));
}

}  // namespace

std::string DrawRoutes(std::span<const Layout> sources, std::span<const Layout> destinations,
                       std::span<const RoutePlan> routes) {
  std::vector<Traffic> sent(sources.size());
  std::vector<Traffic> received(destinations.size());
  for (const RoutePlan& route : routes) {
    sent[route.from].Add(route.to, route);
    received[route.to].Add(route.from, route);
  }
  const int columns = destinations.size() <= kMaxGridColumns ? destinations.size() : 0;
  return absl::StrCat(
      RankTable({"prefill", "layers", "heads", Ruler(columns), "to decode", "sends", "in runs"},
                sources, sent, columns),
      "\n",
      RankTable({"decode", "layers", "heads", "", "from prefill", "receives", "in runs"},
                destinations, received, 0),
      "\n", LinkTimes(sent, received));
}

}  // namespace kvhaul::cli
