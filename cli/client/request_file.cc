#include "cli/client/request_file.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "cli/deployment.h"
#include "cli/store/live_rows.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

// FP4 is stored as its bytes, as engines hold it.
std::string DtypeName(DType dtype) {
  constexpr std::array kNames = {"U8", "U8", "F8_E4M3", "F8_E5M2", "F16", "BF16", "F32"};
  return kNames.at(static_cast<size_t>(dtype));
}

// The group is named only where two have the same field in one layer.
std::string TensorName(const Layout& layout, const Group& group, const Field& field, int layer) {
  const auto has_it = [&](const Group& other) {
    const auto found = std::ranges::find(other.fields, field.name, &Field::name);
    return found != other.fields.end() &&
           std::ranges::binary_search(found->planes, layer, {}, &Plane::layer);
  };
  const bool shared = std::ranges::count_if(layout.groups, has_it) > 1;
  return absl::StrCat("layers.", layer, ".", shared ? group.name + "." : "", field.name);
}

// A tensor, and the buffer that is to hold it.
struct Slot {
  Tensor tensor;
  const Group* group;
  int buffer;
  int64_t row_bytes;
  int64_t rows;
};

struct Arrangement {
  Layout layout;
  Selection selection;
  std::vector<Slot> slots;
};

void MakeDense(Field& field) {
  int64_t stride = SizeOf(field.dtype);
  for (Axis& axis : std::views::reverse(field.axes))
    axis.stride = std::exchange(stride, stride * axis.size);
  field.page_stride = field.slot_stride = stride;
}

Arrangement Arrange(const Layout& whole, int64_t tokens, int64_t prefix) {
  Arrangement all = {whole, {tokens, prefix}};
  std::array<int, 2> buffers = {};
  for (Group& group : all.layout.groups) {
    const LiveRows rows(group, tokens, prefix);
    group.page_size = 1;
    group.pages = std::max<int64_t>(rows.count(), 1);
    std::vector<int32_t>& table = all.selection.group_pages[group.name];
    table.resize(rows.end);
    std::iota(table.begin(), table.end(), -rows.first);
    for (Field& field : group.fields) {
      MakeDense(field);
      std::vector<int64_t> shape(group.state ? 0 : 1, rows.count());
      for (const Axis& axis : field.axes) shape.push_back(axis.size);
      for (Plane& plane : field.planes) {
        plane.buffer = buffers[group.state ? 1 : 0]++;
        plane.offset = 0;
        all.slots.push_back(
            {{TensorName(whole, group, field, plane.layer), DtypeName(field.dtype), shape},
             &group,
             plane.buffer,
             field.page_stride,
             rows.count()});
      }
    }
  }
  return all;
}

Result<RequestFile> Realise(Agent& agent, Arrangement all) {
  KVHAUL_ASSIGN_OR_RETURN(Pool pool, agent.Allocate(all.layout, Memory::kHost));
  RequestFile request = {std::move(pool), std::move(all.selection)};
  for (Slot& slot : all.slots) {
    const Buffers& buffers =
        slot.group->state ? request.pool.state_buffers() : request.pool.kv_buffers();
    slot.tensor.bytes = {static_cast<char*>(buffers.data_ptrs[slot.buffer]),
                         static_cast<size_t>(slot.rows * slot.row_bytes)};
    request.tensors.push_back(std::move(slot.tensor));
  }
  return request;
}

Result<int64_t> CountIn(const Metadata& metadata, const std::string& key) {
  int64_t count = 0;
  const auto found = metadata.find(key);
  if (found == metadata.end() ||
      (absl::SimpleAtoi(found->second, &count) && count >= 0 && count <= kMaxTokens))
    return count;
  return Invalid("the metadata's ", key, " is ", Quoted(found->second), ", not a number from 0 to ",
                 kMaxTokens);
}

// Without metadata, the length that most tensors with a row for each token have.
Result<int64_t> TokensIn(const SafetensorsReader& file, const Layout& whole, int64_t prefix) {
  if (file.metadata().contains("tokens")) return CountIn(file.metadata(), "tokens");
  std::map<int64_t, int> votes;
  const Arrangement all = Arrange(whole, 0, 0);
  for (const Slot& slot : all.slots) {
    if (slot.group->state || slot.group->window != 0 || slot.group->tokens_per_slot != 1) continue;
    const auto found = file.tensors().find(slot.tensor.name);
    const bool has_rows = found != file.tensors().end() && !found->second.shape.empty();
    votes[has_rows ? std::min(found->second.shape[0], kMaxTokens - prefix) : 0] += has_rows ? 1 : 0;
  }
  if (votes.empty())
    return Invalid(
        "no tensor of this model shows a request's length; put `tokens` in the metadata");
  return prefix +
         std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

Status CheckTensor(const Slot& slot, const SafetensorsReader& file, const Selection& request) {
  const auto found = file.tensors().find(slot.tensor.name);
  if (found == file.tensors().end()) return Invalid("the model has it, but the file does not");
  const SafetensorsReader::Entry& entry = found->second;
  if (entry.dtype != slot.tensor.dtype)
    return Invalid("its type is ", Quoted(entry.dtype), ", but the agent's is ", slot.tensor.dtype);
  std::vector<int64_t> shape = slot.tensor.shape;
  int64_t rows = slot.rows;
  // A windowed layer may come with the rows before its window too.
  const int64_t all_rows = (request.tokens - request.prefix) / slot.group->tokens_per_slot;
  if (slot.group->window != 0 && !entry.shape.empty() && entry.shape[0] == std::max(all_rows, rows))
    rows = shape[0] = entry.shape[0];
  if (entry.shape != shape) {
    return Invalid("its shape is [", absl::StrJoin(entry.shape, ", "), "], but ",
                   request.tokens - request.prefix, " tokens of the model need [",
                   absl::StrJoin(shape, ", "), "]");
  }
  if (entry.bytes == rows * slot.row_bytes) return {};
  return Invalid("it has ", entry.bytes, " bytes, but its shape needs ", rows * slot.row_bytes);
}

}  // namespace

Result<RequestFile> RequestFile::Allocate(Agent& agent, const Layout& whole, int64_t tokens,
                                          int64_t prefix) {
  if (prefix < 0 || prefix > tokens || tokens > kMaxTokens)
    return Invalid("there is no request of ", tokens, " tokens with a prefix of ", prefix);
  return Realise(agent, Arrange(whole, tokens, prefix));
}

Result<RequestFile> RequestFile::Read(Agent& agent, const Layout& whole, SafetensorsReader& file) {
  KVHAUL_ASSIGN_OR_RETURN(const int64_t prefix, CountIn(file.metadata(), "prefix"));
  KVHAUL_ASSIGN_OR_RETURN(const int64_t tokens, TokensIn(file, whole, prefix));
  if (prefix > tokens)
    return Invalid("the metadata's prefix is longer than its ", tokens, " tokens");
  std::string attachment;
  if (file.metadata().contains("attachment") &&
      !absl::Base64Unescape(file.metadata().at("attachment"), &attachment)) {
    return Invalid("the metadata's attachment is not base64");
  }
  Arrangement all = Arrange(whole, tokens, prefix);
  std::set<std::string_view> known;
  for (const Slot& slot : all.slots) {
    KVHAUL_RETURN_IF_ERROR(
        Within(CheckTensor(slot, file, all.selection), "tensor ", Quoted(slot.tensor.name)));
    known.insert(slot.tensor.name);
  }
  for (const auto& [name, entry] : file.tensors()) {
    if (!known.contains(name))
      return Invalid("tensor ", Quoted(name), ": the file has it, but the model does not");
  }
  KVHAUL_ASSIGN_OR_RETURN(RequestFile request, Realise(agent, std::move(all)));
  for (const Tensor& tensor : request.tensors)
    KVHAUL_RETURN_IF_ERROR(file.ReadTail(tensor.name, tensor.bytes));
  request.attachment = std::move(attachment);
  return request;
}

Status RequestFile::Write(const std::string& path) const {
  Metadata metadata = {{"tokens", absl::StrCat(selection.tokens)}};
  if (selection.prefix != 0) metadata["prefix"] = absl::StrCat(selection.prefix);
  if (!attachment.empty()) metadata["attachment"] = absl::Base64Escape(attachment);
  return WriteSafetensors(path, metadata, tensors);
}

}  // namespace kvhaul::cli
