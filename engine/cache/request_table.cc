#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "base/status_macros.h"
#include "engine/cache/free_list.h"
#include "engine/limits.h"
#include "engine/status.h"
#include "kvhaul/slots.h"

namespace kvhaul {
namespace {

using engine::Quoted;
using engine::ToPublic;

constexpr int kMaxCheckpoints = 2;

template <typename... Parts>
Status Invalid(const Parts&... parts) {
  return ToPublic(engine::Invalid(parts...));
}

struct Entry {
  RequestTable::Row row() const {
    if (state.empty()) return {index};
    return {index, state.front(), {state.begin() + 1, state.end()}};
  }

  int32_t index = 0;
  std::vector<int32_t> state;  // Its own slot, then its checkpoints.
  Selection selection = {.by_slot = true};
};

}  // namespace

struct RequestTable::Impl {
  explicit Impl(const RequestTableOptions& options)
      : options(options), rows(0, options.rows, "request row") {}

  ~Impl() {
    if (options.state == nullptr) return;
    for (const auto& [request, entry] : open) std::ignore = options.state->Free(entry.state);
  }

  Result<Entry*> Find(std::string_view request) {
    const auto found = open.find(request);
    if (found == open.end()) return Invalid("request ", Quoted(request), " is not open");
    return &found->second;
  }

  const RequestTableOptions options;
  engine::FreeList rows;
  std::mutex mutex;
  absl::flat_hash_map<std::string, Entry> open;
};

Result<RequestTable> RequestTable::Create(const RequestTableOptions& options) {
  if (options.rows < 1) return Invalid("a request table needs at least 1 row, not ", options.rows);
  if (options.checkpoints < 0 || options.checkpoints > kMaxCheckpoints) {
    return Invalid("a request has 0 to ", kMaxCheckpoints, " checkpoints, not ",
                   options.checkpoints);
  }
  if (options.checkpoints != 0 && options.state == nullptr)
    return Invalid("checkpoints need state slots");
  return RequestTable(std::make_unique<Impl>(options));
}

RequestTable::RequestTable(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
RequestTable::RequestTable(RequestTable&&) noexcept = default;
RequestTable& RequestTable::operator=(RequestTable&&) noexcept = default;
RequestTable::~RequestTable() = default;

Result<RequestTable::Row> RequestTable::Open(std::string_view request, Stream stream) {
  if (request.size() > engine::kMaxNameBytes) {
    return Invalid("a request's name has at most ", engine::kMaxNameBytes, " bytes");
  }
  const std::scoped_lock lock(impl_->mutex);
  if (const auto found = impl_->open.find(request); found != impl_->open.end())
    return found->second.row();
  Entry entry;
  KVHAUL_RETURN_IF_ERROR(ToPublic(impl_->rows.Take({&entry.index, 1})));
  if (StateSlots* const state = impl_->options.state) {
    entry.state.resize(1 + impl_->options.checkpoints);
    if (Status status = state->Allocate(entry.state, stream); !status.ok()) {
      impl_->rows.Give({&entry.index, 1}).IgnoreError();
      return status;
    }
    entry.selection.state_slot = entry.state.front();
  }
  return impl_->open.emplace(request, std::move(entry)).first->second.row();
}

Status RequestTable::Write(std::string_view request, int64_t first, std::span<const int32_t> slots,
                           const std::string& group) {
  const std::scoped_lock lock(impl_->mutex);
  KVHAUL_ASSIGN_OR_RETURN(Entry* const entry, impl_->Find(request));
  Selection& selection = entry->selection;
  const auto own = selection.group_pages.find(group);
  const int64_t own_length = own == selection.group_pages.end() ? 0 : std::ssize(own->second);
  const int64_t length = group.empty() ? selection.tokens : own_length;
  if (first < 0 || first > length) {
    return Invalid("request ", Quoted(request), " has ", length, " slots, so none can go at ",
                   first);
  }
  if (std::ssize(slots) > engine::kMaxTokens - first) {
    return Invalid("a request has at most ", engine::kMaxTokens, " tokens");
  }
  std::vector<int32_t>& table = group.empty() ? selection.pages : selection.group_pages[group];
  table.resize(first);
  table.insert(table.end(), slots.begin(), slots.end());
  selection.tokens = std::ssize(selection.pages);
  return {};
}

Result<Selection> RequestTable::Select(std::string_view request) const {
  const std::scoped_lock lock(impl_->mutex);
  KVHAUL_ASSIGN_OR_RETURN(const Entry* entry, impl_->Find(request));
  return entry->selection;
}

Status RequestTable::Finish(std::string_view request, std::optional<int32_t> keep) {
  const std::scoped_lock lock(impl_->mutex);
  KVHAUL_ASSIGN_OR_RETURN(const Entry* entry, impl_->Find(request));
  std::vector<int32_t> freed = entry->state;
  if (keep && std::erase(freed, *keep) == 0) {
    return Invalid("state slot ", *keep, " does not belong to request ", Quoted(request));
  }
  if (!freed.empty()) KVHAUL_RETURN_IF_ERROR(impl_->options.state->Free(freed));
  impl_->rows.Give({&entry->index, 1}).IgnoreError();
  impl_->open.erase(request);
  return {};
}

int64_t RequestTable::available() const { return impl_->rows.available(); }

}  // namespace kvhaul
