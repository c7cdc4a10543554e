#ifndef KVHAUL_TRANSPORT_NCCL_LIBRARY_H_
#define KVHAUL_TRANSPORT_NCCL_LIBRARY_H_

#include <nccl.h>

#include <string_view>

#include "absl/status/statusor.h"

namespace kvhaul::transport {

// NCCL, loaded only when it is asked for. A process that already has a copy keeps using that one.
struct Nccl {
  static absl::StatusOr<const Nccl*> Load();

  absl::Status Check(ncclResult_t result, std::string_view doing) const;

  int version;  // As in 22903 for 2.29.3.
  decltype(&ncclGetErrorString) error_string;
  decltype(&ncclGetLastError) last_error;
  decltype(&ncclGetUniqueId) new_id;
  decltype(&ncclCommInitRankConfig) join;
  decltype(&ncclCommGetAsyncError) progress;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclSend) send;
  decltype(&ncclRecv) receive;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_NCCL_LIBRARY_H_
