// Movers (runs_cpu.h) that work out a slot's checksum while they copy into it or out of it.
// A `LineSum` is one of the two classes of line_sums_cpu.h, and is fast only `Within` it.

#ifndef KVHAUL_KERNELS_SUMMING_MOVERS_CPU_H_
#define KVHAUL_KERNELS_SUMMING_MOVERS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "kernels/checksum.h"
#include "kernels/runs_cpu.h"

namespace kvhaul::kernels {

// A slot's lines are still in the cache of the core that last read them. This takes each over
// before it is written, early enough for a core on another die.
struct LineClaimer {
  static constexpr int64_t kDistance = 32 * kLine;

  [[gnu::target("prfchw")]] void Claim() {
    __builtin_prefetch(line + kDistance, /*rw=*/1);
    line += kLine;
  }

  [[gnu::target("avx2,prfchw")]] void operator()(__m256i /*front*/, __m256i /*back*/) { Claim(); }

  const char* line;
};

struct Slot : Packed {
  std::span<const char> Of(Run run) const {
    return {is_source ? run.src : run.dst, static_cast<size_t>(run.bytes)};
  }
  const Side& Of(const Box& box) const { return is_source ? box.src : box.dst; }
  const char* Start(const Box& box) const {
    return reinterpret_cast<const char*>(Of(box).base + Of(box).RowOffset(0));
  }
  uint32_t Offset(const char* byte) const { return reinterpret_cast<uintptr_t>(byte) - slot; }
  const char* RoundUpToLine(const char* byte) const { return byte + -Offset(byte) % kLine; }

  template <Stores kStores>
  void CopyTapped(Run run, auto ahead, auto& tap) const {
    if (kStores == Stores::kStreaming || is_source) return CopyLines<kStores>(run, ahead, tap);
    LineClaimer claimer = {run.dst};
    CopyLines<kStores>(run, ahead, tap, claimer);
  }
};

// Sums each run's bytes as it moves them, so the runs may lie anywhere in the slot.
template <typename LineSum>
class SummingMover {
 public:
  explicit SummingMover(Slot slot) : slot_(slot) {}

  uint64_t sum() const { return sum_.value() + wide_.value(); }

  static void Starting(Run /*run*/) {}
  void Copied(Run run) { Add(slot_.Of(run)); }

  // Any bytes of the slot, a word at a time.
  void Add(std::span<const char> bytes) {
    const uint32_t offset = slot_.Offset(bytes.data());
    Checksum sum = sum_;  // A copy, which the bytes cannot alias.
    for (size_t at = 0; at < bytes.size();) {
      const bool whole_word = (offset + at) % 8 == 0 && at + 8 <= bytes.size();
      uint64_t word = static_cast<uint8_t>(bytes[at]);
      if (whole_word) std::memcpy(&word, &bytes[at], 8);
      sum.Add(offset + at, word);
      at += whole_word ? 8 : 1;
    }
    sum_ = sum;
  }

  template <Stores kStores>
  void Lines(Run run, auto ahead) {
    const uint32_t offset = slot_.Offset(slot_.Of(run).data());
    if (offset % 8 != 0) {
      CopyLines<kStores>(run, ahead);
      return Copied(run);
    }
    wide_.Seek(offset / 8);
    slot_.CopyTapped<kStores>(run, ahead, wide_);
  }

 private:
  LineSum wide_;
  Checksum sum_;
  Slot slot_;
};

// A gather's stores must have left the core's queue before they are read. That takes longer if
// several make a line.
inline constexpr int64_t kShortLag = 6 * kLine;
inline constexpr int64_t kLongLag = 16 * kLine;

// Sums the slot's own lines in turn, so it does not matter where in a line a run ends.
template <typename LineSum>
class SlotReader {
 public:
  SlotReader(const Slot& slot, const char* start) : next_(slot.RoundUpToLine(start)) {
    wide_.Seek(slot.Offset(next_) / 8);
  }

  const char* next() const { return next_; }

  void ReadOne() {
    wide_.Read(next_);
    next_ += kLine;
  }

  void ReadTwo() {
    wide_.ReadTwo(next_);
    next_ += 2 * kLine;
  }

  // The sum of the whole lines, once the slot is filled up to `end`.
  uint64_t Finish(const char* end) {
    while (end - next_ >= 2 * kLine) ReadTwo();
    if (end - next_ >= kLine) ReadOne();
    return wide_.value();
  }

 private:
  LineSum wide_;
  const char* next_;
};

// For long runs that follow one another in the slot. It reads a line for each that it copies.
template <typename LineSum>
class TrailingMover {
 public:
  TrailingMover(Slot slot, Run first)
      : reader_(slot, slot.Of(first).data()),
        slot_(slot),
        owed_(slot.Of(first).data() - reader_.next()) {
    if (!slot.is_source) owed_ -= first.WritesWholeLines() ? kShortLag : kLongLag;
  }

  static void Starting(Run /*run*/) {}

  void Copied(Run run) {
    for (owed_ += run.bytes; owed_ >= kLine; owed_ -= kLine) reader_.ReadOne();
  }

  template <Stores kStores>
  void Lines(Run run, auto ahead) {
    if (owed_ < 0) {  // The copy first gets ahead, by the lag and any partial line at the start.
      const int64_t head_start = std::min(run.bytes, (-owed_ + kLine - 1) & -kLine);
      CopyLines<kStores>(run.Take(head_start), ahead);
      owed_ += head_start;
      for (const char*& place : ahead) place += head_start;
    }
    slot_.CopyTapped<kStores>(run, ahead, *this);
  }

  // As a tap of CopyLines, it is called for each line.
  [[gnu::target("avx2")]] void operator()(__m256i /*front*/, __m256i /*back*/) {
    reader_.ReadOne();
  }

  uint64_t Finish(const char* end) { return reader_.Finish(end); }

 private:
  SlotReader<LineSum> reader_;
  Slot slot_;
  int64_t owed_;  // How far beyond the lag the sum is behind.
};

// The same for short runs, which keep the core busy. It copies plainly and catches up between
// runs, which takes fewer instructions and registers.
template <typename LineSum, bool kGathers>
class SteppingMover : public UntappedMover {
 public:
  SteppingMover(Slot slot, Run first) : reader_(slot, slot.Of(first).data()) {}

  [[gnu::target("prfchw")]] void Starting(Run run) {
    constexpr int64_t kLag = kGathers ? kLongLag : 0;
    const char* copied = kGathers ? run.dst : run.src;
    while (copied - reader_.next() >= kLag + 2 * kLine) {
      if constexpr (kGathers) {
        LineClaimer claimer = {reader_.next() + kLag};
        claimer.Claim();
        claimer.Claim();
      }
      reader_.ReadTwo();
    }
  }

  uint64_t Finish(const char* end) { return reader_.Finish(end); }

 private:
  SlotReader<LineSum> reader_;
};

// For a scatter that takes the slot's bytes in any order. It reads as many as it has copied, but
// some way behind, so that the copy of a page has fetched many of them.
template <typename LineSum>
class PacedMover : public UntappedMover {
 public:
  PacedMover(Slot slot, const char* start) : reader_(slot, start) {}

  void Starting(Run run) {
    for (owed_ += run.bytes; owed_ >= 2 * kLine; owed_ -= 2 * kLine) reader_.ReadTwo();
  }

  uint64_t Finish(const char* end) { return reader_.Finish(end); }

 private:
  SlotReader<LineSum> reader_;
  int64_t owed_ = -kFarLookAhead;
};

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_SUMMING_MOVERS_CPU_H_
