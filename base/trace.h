// NVTX ranges, in the domain "kvhaul". They cost next to nothing unless a profiler is attached.

#ifndef KVHAUL_BASE_TRACE_H_
#define KVHAUL_BASE_TRACE_H_

#include <nvtx3/nvToolsExt.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace kvhaul {

// Lasts as long as the object, which may move between threads.
class TraceRange {
 public:
  // `name` is a literal.
  TraceRange(const char* name, int64_t bytes) {
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = sizeof(attributes)};
    attributes.payloadType = NVTX_PAYLOAD_TYPE_INT64;
    attributes.payload.llValue = bytes;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = name;
    id_ = nvtxDomainRangeStartEx(Domain(), &attributes);
  }
  TraceRange(TraceRange&& other) noexcept : id_(std::exchange(other.id_, std::nullopt)) {}
  ~TraceRange() { End(); }

  void End() {
    if (id_) nvtxDomainRangeEnd(Domain(), *std::exchange(id_, std::nullopt));
  }

 private:
  static nvtxDomainHandle_t Domain() {
    static nvtxDomainHandle_t domain = nvtxDomainCreateA("kvhaul");
    return domain;
  }

  std::optional<nvtxRangeId_t> id_;
};

}  // namespace kvhaul

#endif  // KVHAUL_BASE_TRACE_H_
