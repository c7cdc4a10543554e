#include "engine/agent/staging.h"

#include "base/status_macros.h"
#include "engine/protocol/context.h"

namespace kvhaul::engine {
namespace {

constexpr size_t kRingBytes = 2 * kSlotsEachWay * kSlotBytes;

}  // namespace

using transport::Allocation;
using transport::Registration;

absl::StatusOr<std::unique_ptr<Ring>> Ring::OnHost(std::shared_ptr<transport::UcxContext> context) {
  auto ring = std::make_unique<Ring>();
  KVHAUL_ASSIGN_OR_RETURN(ring->memory_, Allocation::InFile("kvhaul-staging", kRingBytes));
  KVHAUL_ASSIGN_OR_RETURN(ring->registration_,
                          Registration::Create(std::move(context), ring->memory_->region()));
  return ring;
}

absl::StatusOr<std::unique_ptr<Ring>> Ring::OnGpu(std::shared_ptr<transport::UcxContext> context,
                                                  int gpu) {
  auto ring = std::make_unique<Ring>();
  KVHAUL_ASSIGN_OR_RETURN(ring->memory_, Allocation::OnGpu(gpu, kRingBytes));
  ring->registration_ =
      Registration::Create(std::move(context), ring->memory_->region()).value_or(nullptr);
  return ring;
}

absl::Status Ring::Pin(int gpu) {
  memory_->UseHugePages();
  return memory_->Pin(gpu);
}

transport::Buffer Ring::Slot(const Chunk& chunk) const {
  const transport::Region slot = {memory_->region().address + chunk.slot * kSlotBytes,
                                  static_cast<size_t>(chunk.bytes)};
  return registered() ? registration_->Part(slot) : transport::Buffer{slot, nullptr, true};
}

}  // namespace kvhaul::engine
