#include "tests/engine/route/random_pool.h"

#include <numeric>
#include <ranges>

namespace kvhaul::testing {
namespace {

constexpr int kGuardBytes = 64;

// Lays axes out densely, the last one innermost, and returns the bytes that they span.
int64_t PackAxes(Field& field) {
  int64_t bytes = SizeOf(field.dtype);
  for (Axis& axis : std::views::reverse(field.axes)) {
    axis.stride = bytes;
    bytes *= axis.size;
  }
  return bytes;
}

void PlaceInPage(Field& field, int64_t offset, int first_buffer) {
  for (Plane& plane : field.planes) plane = {plane.layer, first_buffer++, offset};
}

// Gives the group a buffer for each layer, in whose pages the fields follow one another. With
// `fuse`, each head's values follow its keys. Returns the bytes of a page.
int64_t PackPage(Group& group, bool fuse, int first_buffer) {
  int64_t page_bytes = 0;
  for (size_t i = 0; i < group.fields.size(); ++i) {
    Field& field = group.fields[i];
    field.slot_stride = PackAxes(field);
    PlaceInPage(field, page_bytes, first_buffer);
    if (fuse && field.name == "key") {
      Field& value = group.fields[++i];
      value.slot_stride = field.slot_stride += PackAxes(value);
      PlaceInPage(value, page_bytes + field.axes[0].stride, first_buffer);
      value.axes[0].stride = field.axes[0].stride += value.axes[0].stride;
    }
    page_bytes += field.slot_stride * group.page_size;
  }
  return page_bytes;
}

std::vector<int32_t> Ids(int64_t count) {
  std::vector<int32_t> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

class RankMaker {
 public:
  RankMaker(Rank& rank, Dice& dice, std::set<std::string>& features)
      : rank_(rank), dice_(dice), features_(features) {}

  void Make(int64_t& arena_bytes) {
    if (dice_.OneIn(4)) BuildByHand();
    if (dice_.OneIn(8)) Reorder();
    rank_.selection.by_slot = dice_.OneIn(3);
    features_.insert(rank_.selection.by_slot ? "by slot" : "by page");
    for (const Group& group : rank_.layout.groups) Select(group);
    PlaceBuffers(arena_bytes);
  }

 private:
  void BuildByHand() {
    const bool fuse = dice_.OneIn(2);
    overlaid_ = dice_.OneIn(3);
    std::vector<Group>& groups = rank_.layout.groups;
    int buffers[2] = {0, 0};
    int64_t widest_page = 0;
    int64_t all_pages = 0;
    for (Group& group : groups) {
      const int padding = dice_.Pick<int>({0, 1, 6, 64});
      const int64_t page = PackPage(group, fuse, overlaid_ ? 0 : buffers[group.state]) + padding;
      for (Field& field : group.fields) field.page_stride = page;
      buffers[group.state] += group.fields[0].planes.size();
      widest_page = std::max(widest_page, page);
      all_pages += group.pages;
      if (fuse && group.fields[0].name == "key") features_.insert("fused K and V");
      if (padding != 0) features_.insert("padded pages");
    }
    if (!overlaid_) return;
    if (buffers[0] != 0 && buffers[1] != 0) features_.insert("attention and state overlaid");
    shared_pages_ = Ids(all_pages);
    dice_.Shuffle(shared_pages_);
    for (Group& group : groups) {
      group.pages = all_pages;
      for (Field& field : group.fields) field.page_stride = widest_page;
    }
  }

  // Peers match by name, so this must change nothing.
  void Reorder() {
    features_.insert("reordered");
    dice_.Shuffle(rank_.layout.groups);
    for (Group& group : rank_.layout.groups) {
      dice_.Shuffle(group.fields);
      for (Field& field : group.fields) dice_.Shuffle(field.axes);
    }
  }

  // Overlaid groups must not share a page. Pages in order let runs merge.
  std::vector<int32_t> TakePages(const Group& group, int64_t count) {
    std::vector<int32_t> pages = overlaid_ ? shared_pages_ : Ids(group.pages);
    if (overlaid_) shared_pages_.erase(shared_pages_.begin(), shared_pages_.begin() + count);
    if (!overlaid_ && !dice_.OneIn(4)) dice_.Shuffle(pages);
    pages.resize(count);
    return pages;
  }

  std::vector<int32_t> Table(const Group& group) {
    const std::vector<Row> rows = HeldRows(group, rank_.selection);
    std::vector<int32_t> ids =
        TakePages(group, (std::ssize(rows) + group.page_size - 1) / group.page_size);
    if (rank_.selection.by_slot) {
      std::vector<int32_t> slots = Ids(std::ssize(ids) * group.page_size);
      for (int32_t& slot : slots) {
        slot = ids[slot / group.page_size] * group.page_size + slot % group.page_size;
      }
      if (dice_.OneIn(2)) dice_.Shuffle(slots);
      ids = std::move(slots);
    }
    std::vector<int32_t> table(ids.size(), dice_.Pick<int32_t>({0, -1, INT32_MAX}));
    const int per_entry = rank_.selection.by_slot ? 1 : group.page_size;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (rows[row].live) table[row / per_entry] = ids[row / per_entry];
    }
    if (group.window != 0 && rank_.selection.prefix == 0 && !rows.empty() && table[0] != ids[0]) {
      features_.insert("null entries outside a window");
    }
    return table;
  }

  void Select(const Group& group) {
    Selection& selection = rank_.selection;
    std::vector<int32_t> table = Table(group);
    if (group.state && !selection.state_slot) {
      selection.state_slot = table[0];
    } else if (!group.state && selection.pages.empty() && !table.empty()) {
      selection.pages = std::move(table);
    } else {
      selection.group_pages[group.name] = std::move(table);
    }
    if (group.fields[0].planes.empty()) features_.insert("a stage without a group's layers");
  }

  // Overlaid state buffers are the KV buffers again.
  std::vector<int64_t> BufferLengths(bool state) const {
    std::vector<int64_t> lengths;
    for (const Group& group : rank_.layout.groups) {
      if (!overlaid_ && group.state != state) continue;
      for (const Field& field : group.fields) {
        int64_t end = (group.pages - 1) * field.page_stride +
                      (group.page_size - 1) * field.slot_stride + SizeOf(field.dtype);
        for (const Axis& axis : field.axes) end += (axis.size - 1) * axis.stride;
        for (const Plane& plane : field.planes) {
          lengths.resize(std::max<size_t>(lengths.size(), plane.buffer + 1));
          lengths[plane.buffer] = std::max(lengths[plane.buffer], plane.offset + end);
        }
      }
    }
    return lengths;
  }

  void PlaceBuffers(int64_t& arena_bytes) {
    const bool unaligned = dice_.OneIn(4);
    const bool shuffled = dice_.OneIn(2);
    if (unaligned) features_.insert("unaligned bases");
    const auto place = [&](const std::vector<int64_t>& lengths) {
      std::vector<int32_t> order = Ids(std::ssize(lengths));
      if (shuffled) dice_.Shuffle(order);
      std::vector<int64_t> offsets(lengths.size());
      for (const int buffer : order) {
        offsets[buffer] = (arena_bytes / kGuardBytes + 2) * kGuardBytes;
        if (unaligned) offsets[buffer] += dice_.Between(1, 15);
        arena_bytes = offsets[buffer] + lengths[buffer];
      }
      return offsets;
    };
    rank_.kv_buffers = place(BufferLengths(false));
    rank_.state_buffers = overlaid_ ? rank_.kv_buffers : place(BufferLengths(true));
    arena_bytes += kGuardBytes;
  }

  Rank& rank_;
  Dice& dice_;
  std::set<std::string>& features_;
  bool overlaid_ = false;
  std::vector<int32_t> shared_pages_;
};

}  // namespace

void AddRandomRank(Layout layout, Selection request, Dice& dice, Instance& instance,
                   std::set<std::string>& features) {
  instance.ranks.push_back({.layout = std::move(layout), .selection = std::move(request)});
  RankMaker(instance.ranks.back(), dice, features).Make(instance.arena_bytes);
}

}  // namespace kvhaul::testing
