#include "engine/cache/free_list.h"

#include "engine/status.h"

namespace kvhaul::engine {

absl::Status FreeList::Take(std::span<int32_t> ids) {
  const std::scoped_lock lock(mutex_);
  if (std::ssize(ids) > CountFree()) {
    return absl::ResourceExhaustedError(absl::StrCat("out of ", what_, "s: ", ids.size(),
                                                     " wanted, ", CountFree(), " of ",
                                                     end_ - first_, " free"));
  }
  for (int32_t& id : ids) {
    if (freed_.empty()) {
      id = first_ + std::ssize(taken_);
      taken_.push_back(1);
    } else {
      id = freed_.back();
      freed_.pop_back();
      taken_[id - first_] = 1;
    }
  }
  return absl::OkStatus();
}

absl::Status FreeList::Give(std::span<const int32_t> ids) {
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!IsTaken(ids[i])) {
      for (const int32_t id : ids.first(i)) taken_[id - first_] = 1;
      return NotTaken(ids[i]);
    }
    taken_[ids[i] - first_] = 0;
  }
  freed_.insert(freed_.end(), ids.rbegin(), ids.rend());
  return absl::OkStatus();
}

absl::Status FreeList::CheckTaken(int32_t id) const {
  const std::scoped_lock lock(mutex_);
  return IsTaken(id) ? absl::OkStatus() : NotTaken(id);
}

void FreeList::Clear() {
  const std::scoped_lock lock(mutex_);
  taken_.clear();
  freed_.clear();
}

int64_t FreeList::available() const {
  const std::scoped_lock lock(mutex_);
  return CountFree();
}

bool FreeList::IsTaken(int32_t id) const {
  return id >= first_ && id - first_ < std::ssize(taken_) && taken_[id - first_] != 0;
}

absl::Status FreeList::NotTaken(int32_t id) const {
  if (id >= first_ && id < end_) return Invalid(what_, " ", id, " is free already");
  return Invalid(what_, " ", id, " is foreign: those here are ", first_, " to ", end_ - 1);
}

}  // namespace kvhaul::engine
