#include "engine/cache/free_list.h"
#include "engine/limits.h"
#include "engine/status.h"
#include "kvhaul/slots.h"

namespace kvhaul {

using engine::ToPublic;

struct SlotAllocator::Impl : engine::FreeList {
  using FreeList::FreeList;
};

Result<SlotAllocator> SlotAllocator::Create(int64_t count, bool padding) {
  if (count < 1 || count > engine::kMaxSlots) {
    return ToPublic(
        engine::Invalid("an allocator has 1 to ", engine::kMaxSlots, " slots, not ", count));
  }
  return SlotAllocator(std::make_unique<Impl>(padding ? 1 : 0, count, "slot"));
}

SlotAllocator::SlotAllocator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
SlotAllocator::SlotAllocator(SlotAllocator&&) noexcept = default;
SlotAllocator& SlotAllocator::operator=(SlotAllocator&&) noexcept = default;
SlotAllocator::~SlotAllocator() = default;

Status SlotAllocator::Allocate(std::span<int32_t> ids) { return ToPublic(impl_->Take(ids)); }
Status SlotAllocator::Free(std::span<const int32_t> ids) { return ToPublic(impl_->Give(ids)); }
void SlotAllocator::Clear() { impl_->Clear(); }
int64_t SlotAllocator::available() const { return impl_->available(); }

}  // namespace kvhaul
