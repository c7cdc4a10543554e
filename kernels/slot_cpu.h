// A staging slot as the CPU's checksum sees it.
// A `LineSum` is one of the two classes of line_sums_cpu.h, and is fast only `Within` it.

#ifndef KVHAUL_KERNELS_SLOT_CPU_H_
#define KVHAUL_KERNELS_SLOT_CPU_H_

#include <algorithm>
#include <cstring>
#include <span>

#include "kernels/checksum.h"
#include "kernels/method_cpu.h"
#include "kernels/runs_cpu.h"

namespace kvhaul::kernels {

struct Slot : Packed {
  std::span<const char> Of(Run run) const {
    return {is_source ? run.src : run.dst, static_cast<size_t>(run.bytes)};
  }
  // For runs that follow one another in the slot.
  std::span<const char> Of(std::span<const Run> runs) const {
    return {Of(runs.front()).begin(), Of(runs.back()).end()};
  }
  // For a box that lies in it without gaps.
  std::span<const char> Of(const Box& box) const {
    const Side& side = SideInSlot(box, *this);
    return {reinterpret_cast<const char*>(side.base + side.RowOffset(0)),
            static_cast<size_t>(box.bytes())};
  }

  uint32_t Offset(const char* byte) const { return reinterpret_cast<uintptr_t>(byte) - slot; }
  const char* RoundUpToLine(const char* byte) const { return byte + -Offset(byte) % kLine; }

  // Adds any of its bytes, a word at a time.
  [[nodiscard]] Checksum Add(Checksum sum, std::span<const char> bytes) const {
    const uint32_t offset = Offset(bytes.data());
    for (size_t at = 0; at < bytes.size();) {
      const bool whole_word = (offset + at) % 8 == 0 && at + 8 <= bytes.size();
      uint64_t word = static_cast<uint8_t>(bytes[at]);
      if (whole_word) std::memcpy(&word, &bytes[at], 8);
      sum.Add(offset + at, word);
      at += whole_word ? 8 : 1;
    }
    return sum;
  }
};

// Sums ranges of a slot by its own lines, so it does not matter where in a line a run ends.
template <typename LineSum>
class SlotReader {
 public:
  SlotReader(Slot slot, const char* start) : slot_(slot) { Open(start); }

  const Slot& slot() const { return slot_; }
  const char* next() const { return next_; }

  void ReadOne() {
    wide_.Read(next_);
    next_ += kLine;
  }

  void ReadTwo() {
    wide_.ReadTwo(next_);
    next_ += 2 * kLine;
  }

  // It may leave up to two lines for later.
  void ReadUpTo(const char* end) {
    while (end - next_ >= 2 * kLine) ReadTwo();
  }

  // Ends this range, and starts another.
  void Jump(const char* end, const char* start) {
    Close(end);
    Open(start);
  }

  // Ends the last range, and returns the sum of all.
  uint64_t Finish(const char* end) {
    Close(end);
    return wide_.value() + partial_lines_.value();
  }

 private:
  void Open(const char* start) {
    start_ = start;
    next_ = slot_.RoundUpToLine(start);
    wide_.Seek(slot_.Offset(next_) / 8);
  }

  void Close(const char* end) {
    ReadUpTo(end);
    if (end - next_ >= kLine) ReadOne();
    partial_lines_ =
        slot_.Add(partial_lines_, {start_, std::min(slot_.RoundUpToLine(start_), end)});
    partial_lines_ = slot_.Add(partial_lines_, {std::min(next_, end), end});
  }

  LineSum wide_;
  Checksum partial_lines_;
  Slot slot_;
  const char* start_;
  const char* next_;
};

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_SLOT_CPU_H_
