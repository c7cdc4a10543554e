// For each field of the destination, the planner sorts the layers by which sources hold them, cuts
// the axes wherever a source's part begins or ends, and elects one holder for each resulting cell.

#include "engine/route/planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "engine/route/agreement.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

// A source rank's part of the field being planned.
struct Holder {
  int rank;
  const Group* group;
  const Field* field;

  auto operator<=>(const Holder&) const = default;
};

Range RangeOf(const Axis& axis) { return {axis.begin, axis.begin + axis.size}; }

Range HeldRange(const Holder& holder, std::string_view axis) {
  return RangeOf(*Find(holder.field->axes, axis));
}

// The wire follows the destination's order, which makes the scatter's writes long.
std::vector<Extent> WholeExtents(const Field& field) {
  std::vector<Axis> axes = field.axes;
  std::ranges::stable_sort(axes, std::greater(), &Axis::stride);
  std::vector<Extent> extents;
  extents.reserve(axes.size());
  for (const Axis& axis : axes) extents.push_back({axis.name, RangeOf(axis)});
  return extents;
}

class Planner {
 public:
  Planner(std::span<const Layout* const> sources, const Voter& voter)
      : sources_(sources), voter_(voter) {}

  absl::Status AddField(const Group& group, const Field& field) {
    element_bytes_ = SizeOf(field.dtype);
    parts_ = 1;
    for (const Axis& axis : field.axes) parts_ = std::max(parts_, axis.total / axis.size);
    stages_ = StagesOf(group, field);
    for (auto& [holders, layers] : LayersByHolders(group, field)) {
      const Piece piece{.group = group.name,
                        .field = field.name,
                        .layers = std::move(layers),
                        .extents = WholeExtents(field),
                        .destination_tokens = group.shard};
      KVHAUL_RETURN_IF_ERROR(CoverTokens(group, piece, holders));
    }
    return absl::OkStatus();
  }

  std::vector<Route> TakeRoutes() {
    std::vector<Route> routes;
    routes.reserve(pieces_.size());
    for (auto& [source, pieces] : pieces_) routes.push_back({source, std::move(pieces)});
    return routes;
  }

 private:
  // How many pipeline stages the destination seems to have. Only the spread of load rests on it.
  int StagesOf(const Group& group, const Field& field) const {
    std::set<int> layers;
    for (const Holder& holder : HoldersOf(group, field)) {
      for (const Plane& plane : holder.field->planes) layers.insert(plane.layer);
    }
    const int own = std::max<int>(field.planes.size(), 1);
    return std::clamp<int>((std::ssize(layers) + own / 2) / own, 1, voter_.ranks);
  }

  std::vector<Holder> HoldersOf(const Group& group, const Field& field) const {
    std::vector<Holder> all;
    for (int rank = 0; rank < std::ssize(sources_); ++rank) {
      const Group* their_group = Find(sources_[rank]->groups, group.name);
      const Field* theirs =
          their_group == nullptr ? nullptr : Find(their_group->fields, field.name);
      if (theirs != nullptr) all.push_back({rank, their_group, theirs});
    }
    return all;
  }

  std::map<std::vector<Holder>, std::vector<int>> LayersByHolders(const Group& group,
                                                                  const Field& field) const {
    const std::vector<Holder> all = HoldersOf(group, field);
    std::map<std::vector<Holder>, std::vector<int>> layers;
    for (const Plane& plane : field.planes) {
      std::vector<Holder> holders;
      for (const Holder& holder : all) {
        if (FindPlane(*holder.field, plane.layer) != nullptr) holders.push_back(holder);
      }
      layers[std::move(holders)].push_back(plane.layer);
    }
    return layers;
  }

  // Each token shard of the sources that has tokens of ours must give the whole piece.
  absl::Status CoverTokens(const Group& group, Piece piece, std::span<const Holder> holders) {
    if (holders.empty()) return Uncovered(piece);
    TokenShard& shard = piece.source_tokens;
    shard = holders[0].group->shard;
    size_t matched = 0;
    absl::Status status;
    for (shard.rank = 0; shard.rank < shard.ranks; ++shard.rank) {
      const RowShard rows(shard, group.tokens_per_slot);
      std::vector<Holder> of_shard;
      for (const Holder& holder : holders) {
        if (RowShard(*holder.group) == rows) of_shard.push_back(holder);
      }
      matched += of_shard.size();
      if (!rows.Meets(RowShard(group))) continue;
      const absl::Status covered = CoverAxes(piece, 0, of_shard);
      status.Update(shard.ranks == 1 ? covered : Within(covered, "token shard ", shard.rank));
    }
    if (matched == holders.size()) return status;
    return absl::FailedPreconditionError(absl::StrCat("the source ranks split the tokens of group ",
                                                      Quoted(group.name), " in different ways"));
  }

  // All `holders` hold the piece's extents before `axis`.
  absl::Status CoverAxes(Piece piece, size_t axis, std::span<const Holder> holders) {
    if (holders.empty()) return Uncovered(piece);
    if (axis == piece.extents.size()) {
      Emit(Elect(piece, holders), piece);
      return absl::OkStatus();
    }
    Extent& extent = piece.extents[axis];
    const Range whole = extent.range;
    std::set<int64_t> cuts = {whole.end};
    for (const Holder& holder : holders) {
      const Range held = HeldRange(holder, extent.axis);
      for (const int64_t cut : {held.begin, held.end}) {
        if (whole.begin < cut && cut < whole.end) cuts.insert(cut);
      }
    }
    extent.range.end = whole.begin;
    for (const int64_t cut : cuts) {
      extent.range = {extent.range.end, cut};
      std::vector<Holder> remaining;
      for (const Holder& holder : holders) {
        if (HeldRange(holder, extent.axis).Contains(extent.range)) remaining.push_back(holder);
      }
      KVHAUL_RETURN_IF_ERROR(CoverAxes(piece, axis + 1, remaining));
    }
    return absl::OkStatus();
  }

  // The ranks that want this cell take its replicas in turn, which spreads the load and pairs rank
  // i with rank i where the shapes match. If they are too few, each instance starts elsewhere.
  int Elect(const Piece& piece, std::span<const Holder> holders) const {
    // Where both sides split the tokens alike, only every `step`th rank wants this shard.
    const TokenShard& from = piece.source_tokens;
    const TokenShard& to = piece.destination_tokens;
    const int step = from.interleave == to.interleave ? std::gcd(from.ranks, to.ranks) : 1;
    const int in_stage = voter_.ranks / stages_;
    const int64_t alike = std::max<int64_t>(in_stage / step / parts_, 1);  // They are neighbours.
    const int64_t turn = voter_.rank / in_stage * alike + voter_.rank % in_stage / step % alike;
    const int64_t voters = alike * stages_;
    const uint64_t start = voters < std::ssize(holders) ? voter_.instance * voters : 0;
    return holders[(start + turn) % holders.size()].rank;
  }

  void Emit(int source, Piece piece) {
    int64_t row_bytes = element_bytes_;
    for (const Extent& extent : piece.extents) row_bytes *= extent.range.size();
    if (row_bytes <= kMaxPieceRowBytes) {
      pieces_[source].push_back(std::move(piece));
      return;
    }
    Range& outer = std::ranges::find_if(piece.extents, [](const Extent& extent) {
                     return extent.range.size() > 1;
                   })->range;
    const Range whole = outer;
    const int64_t step = std::max<int64_t>(kMaxPieceRowBytes / (row_bytes / whole.size()), 1);
    for (outer.begin = whole.begin; outer.begin < whole.end; outer.begin = outer.end) {
      outer.end = outer.begin + std::min(step, whole.end - outer.begin);
      Emit(source, piece);
    }
  }

  static absl::Status Uncovered(const Piece& piece) {
    return absl::FailedPreconditionError(absl::StrCat(
        "group ", Quoted(piece.group), ": field ", Quoted(piece.field), ": the destination needs [",
        absl::StrJoin(piece.extents, ", ",
                      [](std::string* out, const Extent& extent) {
                        absl::StrAppend(out, extent.axis, " ", extent.range.begin, ":",
                                        extent.range.end);
                      }),
        "] of layer ", piece.layers.front(), ", but no source rank holds it"));
  }

  std::span<const Layout* const> sources_;
  Voter voter_;
  // Of the field being planned.
  int64_t element_bytes_ = 0;
  int64_t parts_ = 1;  // That the destination's ranks cut it into.
  int stages_ = 1;
  std::map<int, std::vector<Piece>> pieces_;
};

}  // namespace

absl::StatusOr<std::vector<Route>> PlanRoutes(std::span<const Layout* const> sources,
                                              const Layout& destination, const Voter& voter) {
  for (const Layout* source : sources) KVHAUL_RETURN_IF_ERROR(CheckAgreement(*source, destination));
  Planner planner(sources, voter);
  for (const Group& group : destination.groups) {
    for (const Field& field : group.fields) KVHAUL_RETURN_IF_ERROR(planner.AddField(group, field));
  }
  return planner.TakeRoutes();
}

}  // namespace kvhaul::engine
