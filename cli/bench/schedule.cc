#include "cli/bench/schedule.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/bench/placement.h"

namespace kvhaul::cli {
namespace {

constexpr double kMaxRoundBytes = 1 << 30;
constexpr size_t kMaxRoundRequests = 1024;
constexpr int64_t kMaxWarmUpTokens = 1024;
// So that even the largest round leaves room where a stray write would show.
constexpr int64_t kSparePages = 4;
constexpr int64_t kSpareStateSlots = 1;

// What requests take of one side's pools. All its ranks get as many pages as the one that needs
// most.
class Demand {
 public:
  explicit Demand(std::span<const Layout> ranks) : groups_(ranks.front().groups.size()) {
    for (const Layout& layout : ranks) {
      for (size_t i = 0; i < groups_.size(); ++i) {
        const Group& group = layout.groups[i];
        groups_[i].page_bytes += PageBytes(group);
        if (std::ssize(groups_[i].shards) == group.shard.rank) groups_[i].shards.push_back(group);
      }
    }
  }

  double Bytes(int64_t tokens) const {
    double bytes = 0;
    for (const SideGroup& group : groups_) bytes += group.page_bytes * group.Pages(tokens);
    return bytes;
  }

  // Grows the pools to hold the round.
  void Hold(const Round& round) {
    size_.state_slots = std::max(size_.state_slots, std::ssize(round.lengths) + kSpareStateSlots);
    for (const SideGroup& group : groups_) {
      if (group.shards.front().state) continue;
      int64_t needed = kSparePages;
      for (int64_t tokens : round.lengths) needed += group.Pages(tokens);
      int64_t& pages = size_.pages[group.shards.front().name];
      pages = std::max(pages, needed);
    }
  }

  const PoolSize& size() const { return size_; }

 private:
  struct SideGroup {
    int64_t Pages(int64_t tokens) const {
      int64_t pages = 0;
      for (const Group& shard : shards) pages = std::max(pages, PagesNeeded(shard, tokens));
      return pages;
    }

    std::vector<Group> shards;  // One for each context-parallel rank.
    double page_bytes = 0;      // Of one page on each rank. Absurd runs would overflow an integer.
  };

  static double PageBytes(const Group& group) {
    double bytes = 0;
    for (const Field& field : group.fields) {
      double row = SizeOf(field.dtype);
      for (const Axis& axis : field.axes) row *= axis.size;
      bytes += row * group.page_size * field.planes.size();
    }
    return bytes;
  }

  std::vector<SideGroup> groups_;
  PoolSize size_;
};

}  // namespace

std::string Round::Name() const {
  return absl::StrCat(first_request, ".", static_cast<int>(purpose));
}

Result<Schedule> Schedule::For(const Deployment& deployment, std::span<const int64_t> lengths) {
  KVHAUL_ASSIGN_OR_RETURN(const auto sources, deployment.Layouts(Role::kPrefill));
  KVHAUL_ASSIGN_OR_RETURN(const auto destinations, deployment.Layouts(Role::kDecode));
  Demand prefill(sources);
  Demand decode(destinations);

  Schedule schedule = {.warm_up = {.lengths = {std::min(lengths.front(), kMaxWarmUpTokens)},
                                   .purpose = Purpose::kWarmUp}};
  int64_t request = 1;
  double round_bytes = 0;
  for (int64_t tokens : lengths) {
    const double bytes = std::max(prefill.Bytes(tokens), decode.Bytes(tokens));
    if (schedule.rounds.empty() || round_bytes + bytes > kMaxRoundBytes ||
        schedule.rounds.back().lengths.size() == kMaxRoundRequests) {
      schedule.rounds.push_back({.first_request = request});
      round_bytes = 0;
    }
    schedule.rounds.back().lengths.push_back(tokens);
    round_bytes += bytes;
    ++request;
  }

  for (Demand* demand : {&prefill, &decode}) {
    demand->Hold(schedule.warm_up);
    for (const Round& round : schedule.rounds) demand->Hold(round);
  }
  KVHAUL_ASSIGN_OR_RETURN(schedule.prefill_layouts,
                          deployment.Layouts(Role::kPrefill, prefill.size()));
  KVHAUL_ASSIGN_OR_RETURN(schedule.decode_layouts,
                          deployment.Layouts(Role::kDecode, decode.size()));
  return schedule;
}

}  // namespace kvhaul::cli
