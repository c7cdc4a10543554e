#include "engine/cache/host_room.h"

#include <algorithm>

#include "base/status_macros.h"
#include "engine/layout/placement.h"
#include "engine/status.h"

namespace kvhaul::engine {
namespace {

constexpr int32_t kNoPage = -1;

Range EntriesOf(const Group& group, const Selection& selection) {
  return Placement{.tokens = selection.tokens, .prefix = selection.prefix}.Entries(group);
}

}  // namespace

HostRoom::HostRoom(std::shared_ptr<const Layout> layout) : layout_(std::move(layout)) {
  for (const Group& group : layout_->groups) {
    pages_.emplace_back(0, group.pages, group.state ? "state slot" : "page");
  }
}

absl::StatusOr<std::shared_ptr<const Selection>> HostRoom::Reserve(
    int64_t tokens, int64_t prefix, std::span<const std::string> groups) {
  KVHAUL_RETURN_IF_ERROR(CheckTokens(*layout_, tokens, prefix));
  std::shared_ptr<Selection> selection(new Selection{tokens, prefix},
                                       [self = shared_from_this()](const Selection* own) {
                                         self->Release(*own);
                                         delete own;
                                       });
  for (size_t i = 0; i < pages_.size(); ++i) {
    const Group& group = layout_->groups[i];
    if (std::ranges::find(groups, group.name) == groups.end()) continue;
    const Range entries = EntriesOf(group, *selection);
    std::vector<int32_t> table(entries.end, kNoPage);
    KVHAUL_RETURN_IF_ERROR(Within(pages_[i].Take(std::span(table).subspan(entries.begin)),
                                  "the mirror's group ", Quoted(group.name)));
    selection->group_pages[group.name] = std::move(table);
  }
  return selection;
}

void HostRoom::Release(const Selection& selection) {
  for (size_t i = 0; i < pages_.size(); ++i) {
    const Group& group = layout_->groups[i];
    const auto table = selection.group_pages.find(group.name);
    if (table == selection.group_pages.end()) continue;
    pages_[i]
        .Give(std::span(table->second).subspan(EntriesOf(group, selection).begin))
        .IgnoreError();
  }
}

int64_t HostRoom::available(std::string_view group) const {
  const auto found = std::ranges::find(layout_->groups, group, &Group::name);
  return found == layout_->groups.end() ? 0 : pages_[found - layout_->groups.begin()].available();
}

}  // namespace kvhaul::engine
