#include "cli/store/room.h"

#include <algorithm>
#include <span>

#include "base/status_macros.h"
#include "cli/store/live_rows.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr int kPageSize = 16;
constexpr int64_t kUsualTokens = 4096;

bool Grows(const Group& group) { return !group.state && group.window == 0; }

int64_t PageBytes(Group group) {
  group.state = true;
  return Layout{.groups = {group}}.StateBytes() * group.page_size;
}

// A window may start anywhere in a page.
int64_t PagesOfWindow(const Group& group) {
  return group.window / group.tokens_per_slot / kPageSize + 2;
}

// The entries of a group's table that hold live rows.
struct Entries {
  Entries(const Group& group, int64_t tokens, int64_t prefix) {
    const LiveRows rows(group, tokens, prefix);
    if (rows.count() == 0) return;
    first = rows.first / group.page_size;
    end = (rows.end + group.page_size - 1) / group.page_size;
  }

  int64_t first = 0;
  int64_t end = 0;
};

}  // namespace

Result<Layout> LayoutWithin(int64_t capacity, const Model& model, std::optional<DType> kv_dtype,
                            std::optional<int64_t> requests) {
  LayoutOptions options = {.page_size = kPageSize, .kv_dtype = kv_dtype};
  KVHAUL_ASSIGN_OR_RETURN(const Layout smallest, Layout::ForModel(model, options));
  int64_t fixed_bytes = smallest.StateBytes();
  int64_t step_bytes = 0;  // Of one more page of tokens in the coarsest growing group.
  int coarsest = 1;
  for (const Group& group : smallest.groups) {
    if (Grows(group)) coarsest = std::max(coarsest, group.tokens_per_slot);
    if (group.window != 0) fixed_bytes += PagesOfWindow(group) * PageBytes(group);
  }
  const auto pages_in_step = [&](const Group& group) {
    return (coarsest + group.tokens_per_slot - 1) / group.tokens_per_slot;
  };
  for (const Group& group : smallest.groups) {
    if (Grows(group)) step_bytes += pages_in_step(group) * PageBytes(group);
  }

  const int64_t usual_bytes = fixed_bytes + kUsualTokens * smallest.BytesPerToken();
  if (usual_bytes == 0) return Invalid("the model caches nothing");
  // Where they are small, an eighth of the capacity buys room for many short requests.
  const int64_t cheap = fixed_bytes == 0 ? 0 : capacity / 8 / fixed_bytes;
  options.state_slots = requests.value_or(
      std::clamp<int64_t>(std::max(capacity / usual_bytes, cheap), 1, kMaxEntries));
  const int64_t rest = capacity - options.state_slots * fixed_bytes;
  if (rest < step_bytes) {
    return Invalid("a capacity of ", Bytes(capacity), " is too small: ", options.state_slots,
                   " request(s) of this model need at least ", Bytes(capacity - rest + step_bytes));
  }
  const int64_t steps = step_bytes == 0 ? 0 : rest / step_bytes;
  for (const Group& group : smallest.groups) {
    if (Grows(group)) options.groups[group.name].pages = steps * pages_in_step(group);
    if (group.window != 0)
      options.groups[group.name].pages = options.state_slots * PagesOfWindow(group);
  }
  return Layout::ForModel(model, options);
}

Room::Room(const Layout& layout) : layout_(layout) {
  for (const Group& group : layout.groups) pages_.push_back(*SlotAllocator::Create(group.pages));
}

Result<std::shared_ptr<const Selection>> Room::Reserve(int64_t tokens, int64_t prefix) {
  for (const Group& group : layout_.groups) {
    const Entries entries(group, tokens, prefix);
    if (entries.end - entries.first <= group.pages) continue;
    return Error(Code::kFailedPrecondition, "a request of ", tokens - prefix,
                 " tokens would not fit the node agent even if it were empty: group ",
                 Quoted(group.name), " holds ",
                 group.pages * group.page_size * group.tokens_per_slot);
  }
  const std::shared_ptr<Selection> selection(new Selection{tokens, prefix},
                                             [this](const Selection* own) {
                                               Release(*own);
                                               delete own;
                                             });
  for (size_t i = 0; i < pages_.size(); ++i) {
    const Group& group = layout_.groups[i];
    const Entries entries(group, tokens, prefix);
    std::vector<int32_t> table(entries.end, -1);
    if (!pages_[i].Allocate(std::span(table).subspan(entries.first)).ok()) {
      return Error(Code::kResourceExhausted, "the node agent is full: group ", Quoted(group.name),
                   " has ", pages_[i].available(), " of ", group.pages,
                   group.state ? " slots" : " pages", " free, and the request needs ",
                   entries.end - entries.first);
    }
    selection->group_pages[group.name] = std::move(table);
  }
  return std::shared_ptr<const Selection>(selection);
}

void Room::Release(const Selection& selection) {
  for (size_t i = 0; i < pages_.size(); ++i) {
    const auto found = selection.group_pages.find(layout_.groups[i].name);
    if (found == selection.group_pages.end()) continue;
    const Entries entries(layout_.groups[i], selection.tokens, selection.prefix);
    if (const Status freed = pages_[i].Free(std::span(found->second).subspan(entries.first));
        !freed.ok())
      Die(freed);
  }
}

}  // namespace kvhaul::cli
