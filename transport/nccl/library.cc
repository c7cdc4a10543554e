#include "transport/nccl/library.h"

#include <dlfcn.h>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"

namespace kvhaul::transport {
namespace {

// The first to cap a communicator's thread blocks.
constexpr int kOldestVersion = NCCL_VERSION(2, 17, 0);

absl::StatusOr<Nccl> Open() {
  void* library = dlopen("libnccl.so.2", RTLD_NOW);
  if (library == nullptr)
    return absl::FailedPreconditionError(absl::StrCat("cannot load NCCL: ", dlerror()));
  const auto load = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
  };
  Nccl nccl{};
  decltype(&ncclGetVersion) get_version = nullptr;
  load(get_version, "ncclGetVersion");
  if (get_version != nullptr) get_version(&nccl.version);
  if (nccl.version < kOldestVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("NCCL is version ", nccl.version, ", and ", kOldestVersion, " is needed"));
  }
  load(nccl.error_string, "ncclGetErrorString");
  load(nccl.last_error, "ncclGetLastError");
  load(nccl.new_id, "ncclGetUniqueId");
  load(nccl.join, "ncclCommInitRankConfig");
  load(nccl.progress, "ncclCommGetAsyncError");
  load(nccl.abort, "ncclCommAbort");
  load(nccl.send, "ncclSend");
  load(nccl.receive, "ncclRecv");
  return nccl;
}

}  // namespace

absl::StatusOr<const Nccl*> Nccl::Load() {
  static const absl::NoDestructor<absl::StatusOr<Nccl>> nccl(Open());
  if (!nccl->ok()) return nccl->status();
  return &**nccl;
}

absl::Status Nccl::Check(ncclResult_t result, std::string_view doing) const {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  const std::string message =
      absl::StrCat("NCCL failed ", doing, ": ", error_string(result), ": ", last_error(nullptr));
  if (result == ncclInvalidUsage) return absl::FailedPreconditionError(message);
  return absl::UnavailableError(message);
}

}  // namespace kvhaul::transport
