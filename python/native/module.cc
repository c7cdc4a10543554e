// kvhaul._native, and the SDK's enums.

#include "python/native/module.h"

#include "kvhaul/kvhaul.h"
#include "python/native/calls.h"

namespace kvhaul::python {
namespace {

void BindEnums(nb::module_& module) {
  nb::enum_<Code>(module, "Code")
      .value("CANCELLED", Code::kCancelled)
      .value("INVALID_ARGUMENT", Code::kInvalidArgument)
      .value("DEADLINE_EXCEEDED", Code::kDeadlineExceeded)
      .value("ALREADY_EXISTS", Code::kAlreadyExists)
      .value("RESOURCE_EXHAUSTED", Code::kResourceExhausted)
      .value("FAILED_PRECONDITION", Code::kFailedPrecondition)
      .value("ABORTED", Code::kAborted)
      .value("INTERNAL", Code::kInternal)
      .value("UNAVAILABLE", Code::kUnavailable)
      .value("DATA_LOSS", Code::kDataLoss)
      .value("UNAUTHENTICATED", Code::kUnauthenticated);
  nb::enum_<Remedy>(module, "Remedy")
      .value("RETRY_LATER", Remedy::kRetryLater)
      .value("RECOMPUTE", Remedy::kRecompute)
      .value("RECONFIGURE", Remedy::kReconfigure);
  module.def("remedy_of", [](Code code) { return Status(code, "").remedy(); });
  nb::enum_<DType>(module, "DType")
      .value("UINT8", DType::kUint8)
      .value("FP4X2", DType::kFp4x2)
      .value("FP8_E4M3", DType::kFp8E4m3)
      .value("FP8_E5M2", DType::kFp8E5m2)
      .value("FP16", DType::kFp16)
      .value("BF16", DType::kBf16)
      .value("FP32", DType::kFp32);
  module.def("size_of", &SizeOf);
  nb::enum_<Memory>(module, "Memory")
      .value("HOST", Memory::kHost)
      .value("PINNED", Memory::kPinned)
      .value("DEVICE", Memory::kDevice);
  nb::enum_<Path>(module, "Path")
      .value("AUTO", Path::kAuto)
      .value("MAPPED", Path::kMapped)
      .value("DIRECT", Path::kDirect)
      .value("STAGED", Path::kStaged)
      .value("NCCL", Path::kNccl);
  nb::enum_<Checksums>(module, "Checksums")
      .value("STAGED", Checksums::kStaged)
      .value("ALWAYS", Checksums::kAlways)
      .value("NEVER", Checksums::kNever);
  nb::enum_<CopyMethod>(module, "CopyMethod")
      .value("AUTO", CopyMethod::kAuto)
      .value("KERNEL", CopyMethod::kKernel)
      .value("ENGINE", CopyMethod::kEngine);
  nb::enum_<Event::Kind>(module, "EventKind")
      .value("OFFER", Event::Kind::kOffer)
      .value("WANT", Event::Kind::kWant)
      .value("WANT_GONE", Event::Kind::kWantGone)
      .value("RELEASE", Event::Kind::kRelease)
      .value("QUESTION", Event::Kind::kQuestion);
}

void BindAll(nb::module_& module) {
  // Engines keep agents and pools in globals and daemon threads until they exit.
  nb::set_leak_warnings(false);
  BindEnums(module);
  BindLayouts(module);
  BindTensors(module);
  BindPools(module);
  BindCopies(module);
  BindSlots(module);
  BindTransfers(module);
  BindAgent(module);
}

}  // namespace
}  // namespace kvhaul::python

NB_MODULE(_native, module) { kvhaul::python::BindAll(module); }
