#include "cli/client/safetensors.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/status_macros.h"
#include "cli/text.h"
#include "nlohmann/json.hpp"

namespace kvhaul::cli {
namespace {

using nlohmann::json;

constexpr char kMetadata[] = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 16 << 20;

bool AreCounts(const json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const json& item) {
           return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
         });
}

Result<SafetensorsReader::Entry> EntryOf(json& tensor, int64_t data_begin, int64_t data_bytes) {
  if (!tensor.is_object() || !tensor["dtype"].is_string() || !AreCounts(tensor["shape"])) {
    return Invalid("it has no dtype or no shape");
  }
  const json& offsets = tensor["data_offsets"];
  if (!AreCounts(offsets) || offsets.size() != 2 || offsets[0] > offsets[1]) {
    return Invalid("its data_offsets are not a start and an end");
  }
  const int64_t begin = offsets[0];
  const int64_t end = offsets[1];
  if (end > data_bytes)
    return Invalid("the file is cut short: ", end - data_bytes, " more bytes would reach its end");
  return SafetensorsReader::Entry{tensor["dtype"], tensor["shape"], data_begin + begin,
                                  end - begin};
}

Status CheckApart(const std::map<std::string, SafetensorsReader::Entry>& tensors) {
  std::multimap<int64_t, const std::string*> starts;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.bytes != 0) starts.emplace(tensor.begin, &name);
  }
  int64_t end = 0;
  for (const auto& [begin, name] : starts) {
    if (begin < end) return Invalid("tensor ", Quoted(*name), ": it lies within another");
    end = begin + tensors.at(*name).bytes;
  }
  return {};
}

}  // namespace

Result<SafetensorsReader> SafetensorsReader::Open(const std::string& path) {
  SafetensorsReader reader;
  std::error_code error;
  const uint64_t file_bytes = std::filesystem::file_size(path, error);
  if (error) return Invalid(error.message());
  reader.file_.open(path, std::ios::binary);
  if (!reader.file_) return SystemError(Code::kInvalidArgument, "cannot open it");
  uint64_t header_bytes = 0;
  reader.file_.read(reinterpret_cast<char*>(&header_bytes), sizeof(header_bytes));
  if (!reader.file_ || header_bytes > kMaxHeaderBytes) {
    return Invalid("it is not a safetensors file, or its header is over ", Bytes(kMaxHeaderBytes));
  }
  std::string text(header_bytes, 0);
  if (!reader.file_.read(text.data(), std::ssize(text)))
    return Invalid("the file is cut short within its header");
  json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    return Invalid("it is not a safetensors file: its header is not a JSON object");

  const int64_t data_begin = sizeof(header_bytes) + header_bytes;
  for (const auto& [name, value] : header.items()) {
    if (name != kMetadata) {
      const Result<Entry> entry = EntryOf(value, data_begin, file_bytes - data_begin);
      if (!entry.ok()) return Within(entry.status(), "tensor ", Quoted(name));
      reader.tensors_[name] = *entry;
    } else if (value.is_object() && std::ranges::all_of(value, &json::is_string)) {
      reader.metadata_ = value.get<Metadata>();
    } else if (!value.is_null()) {
      return Invalid(kMetadata, " is not a map of strings");
    }
  }
  KVHAUL_RETURN_IF_ERROR(CheckApart(reader.tensors_));
  return reader;
}

Status SafetensorsReader::ReadTail(const std::string& name, std::span<char> bytes) {
  const Entry& tensor = tensors_.at(name);
  file_.seekg(tensor.begin + tensor.bytes - std::ssize(bytes));
  if (file_.read(bytes.data(), std::ssize(bytes))) return {};
  return Invalid("tensor ", Quoted(name), ": cannot read it");
}

Status WriteSafetensors(const std::string& path, const Metadata& metadata,
                        std::vector<Tensor> tensors) {
  // Readers that map the file want each tensor aligned to its element.
  std::ranges::stable_sort(tensors, std::greater(), [](const Tensor& tensor) {
    return std::min(std::countr_zero(tensor.bytes.size()), 3);
  });
  json header = {{kMetadata, metadata}};
  size_t end = 0;
  for (const Tensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.dtype},
                           {"shape", tensor.shape},
                           {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += tensor.bytes.size();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_bytes = text.size();

  // A link keeps pointing at its file, and a device or a pipe is written to, not replaced.
  std::error_code error;
  const std::filesystem::file_status old = std::filesystem::status(path, error);
  const bool replaces = std::filesystem::is_regular_file(old);
  const bool in_place = std::filesystem::exists(old) && !replaces;
  const std::string target = replaces ? std::filesystem::canonical(path, error).string() : path;
  const std::string draft = in_place ? target : absl::StrCat(target, ".", getpid(), ".part");
  std::ofstream file(draft, std::ios::binary);
  if (replaces && file) std::filesystem::permissions(draft, old.permissions(), error);
  file.write(reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes)) << text;
  for (const Tensor& tensor : tensors) file.write(tensor.bytes.data(), std::ssize(tensor.bytes));
  file.close();
  if (file && (in_place || std::rename(draft.c_str(), target.c_str()) == 0)) return {};
  Status failure = SystemError(Code::kInvalidArgument, "cannot write " + Quoted(path));
  if (!in_place) std::filesystem::remove(draft, error);
  return failure;
}

}  // namespace kvhaul::cli
