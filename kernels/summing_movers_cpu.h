// Movers (runs_cpu.h) that work out a slot's checksum while they copy into it or out of it.

#ifndef KVHAUL_KERNELS_SUMMING_MOVERS_CPU_H_
#define KVHAUL_KERNELS_SUMMING_MOVERS_CPU_H_

#include <immintrin.h>

#include <algorithm>
#include <span>

#include "kernels/checksum.h"
#include "kernels/line_sums_cpu.h"
#include "kernels/runs_cpu.h"
#include "kernels/slot_cpu.h"
#include "kernels/strips_cpu.h"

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

template <Stores kStores>
void CopyTapped(const Slot& slot, Run run, auto ahead, auto& tap) {
  if (kStores == Stores::kStreaming || slot.is_source) return CopyLines<kStores>(run, ahead, tap);
  LineClaimer claimer = {run.dst};
  CopyLines<kStores>(run, ahead, tap, claimer);
}

// The loops know each mover's type, and a virtual call would push its sum out of the registers.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)

// Sums each run's bytes as it moves them, so the runs may lie anywhere in the slot.
template <typename LineSum>
class SummingMover : public PlainMover {
 public:
  explicit SummingMover(Slot slot) : slot_(slot) {}

  uint64_t sum() const { return sum_.value() + wide_.value(); }

  void Copied(Run run) { sum_ = slot_.Add(sum_, slot_.Of(run)); }

  template <Stores kStores>
  void Lines(Run run, auto ahead) {
    const uint32_t offset = slot_.Offset(slot_.Of(run).data());
    if (offset % 8 != 0) {
      CopyLines<kStores>(run, ahead);
      return Copied(run);
    }
    wide_.Seek(offset / 8);
    CopyTapped<kStores>(slot_, run, ahead, wide_);
  }

 private:
  LineSum wide_;
  Checksum sum_;
  Slot slot_;
};

// For a scatter of runs that follow one another from a word of the slot, and are whole lines of
// the destination. It never has to find its place.
template <typename LineSum>
class LineMover : public PlainMover {
 public:
  LineMover(Slot slot, const char* start) { wide_.Seek(slot.Offset(start) / 8); }

  template <Stores kStores>
  void Lines(Run run, auto ahead) {
    CopyLines<kStores>(run, ahead, wide_);
  }

  uint64_t Finish(const char* /*end*/) const { return wide_.value(); }

 private:
  LineSum wide_;
};

// For a scatter of strips whose runs are whole half lines, and start at words of the slot. So
// little arithmetic at a time hides in the wait for the streaming stores.
class HalfLineMover : public PlainMover {
 public:
  explicit HalfLineMover(Slot slot) : slot_(slot) {}

  void StartingStrip(const Strip& strip) {
    wide_.Seek(slot_.Offset(RunAt(strip, 0).src) / 8, /*back=*/strip.src_stride / 8);
    words_to_next_run_ = (strip.src_stride - strip.bytes + kHalfLine) / 8;
  }

  void StartingHalfLine(const char* src, bool ends_run) {
    wide_.ReadHalf(src, ends_run ? words_to_next_run_ : kHalfLine / 8);
  }

  [[gnu::target("avx2")]] void StartingPair(__m256i first, __m256i second) {
    wide_(first, second, 2 * words_to_next_run_);
  }

  uint64_t Finish() const { return wide_.value(); }

 private:
  Avx2Checksum wide_;
  Slot slot_;
  uint32_t words_to_next_run_ = 0;  // From the last half line of a run.
};

// A gather's stores must have left the core's queue before they are read. That takes longer if
// several make a line.
inline constexpr int64_t kShortLag = 6 * kLine;
inline constexpr int64_t kLongLag = 16 * kLine;

// For long runs that follow one another in the slot. It reads a line for each that it copies.
template <typename LineSum>
class TrailingMover : public PlainMover {
 public:
  TrailingMover(Slot slot, const char* start, Run first)
      : reader_(slot, start), owed_(start - reader_.next()) {
    if (!slot.is_source) owed_ -= first.WritesWholeLines() ? kShortLag : kLongLag;
  }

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
    CopyTapped<kStores>(reader_.slot(), run, ahead, *this);
  }

  // As a tap of CopyLines, it is called for each line.
  [[gnu::target("avx2")]] void operator()(__m256i /*front*/, __m256i /*back*/) {
    reader_.ReadOne();
  }

  uint64_t Finish(const char* end) { return reader_.Finish(end); }

 private:
  SlotReader<LineSum> reader_;
  int64_t owed_;  // How far beyond the lag the sum is behind.
};

// For short runs, which keep the core busy. It copies plainly, and between runs or strips it reads
// as many bytes as it has copied, less a lag. That takes fewer instructions and registers.
template <typename LineSum, bool kGathers>
class SteppingMover : public PlainMover {
 public:
  SteppingMover(Slot slot, const char* start, int64_t further_lag = 0)
      : reader_(slot, start), owed_(start - reader_.next() - kLag - further_lag) {}

  void StartingRun(Run run) { Step(run.bytes); }
  void StartingStrip(const Strip& strip) { Step(strip.bytes * strip.count); }

  uint64_t Finish(const char* end) { return reader_.Finish(end); }

 private:
  static constexpr int64_t kLag = kGathers ? kLongLag : 0;

  [[gnu::target("prfchw")]] void Step(int64_t bytes) {
    for (; owed_ >= 2 * kLine; owed_ -= 2 * kLine) {
      if constexpr (kGathers) {
        LineClaimer claimer = {reader_.next() + kLag};
        claimer.Claim();
        claimer.Claim();
      }
      reader_.ReadTwo();
    }
    owed_ += bytes;
  }

  SlotReader<LineSum> reader_;
  int64_t owed_;  // How far beyond the lag the sum is behind.
};

// For a batch of gathered strips, each without gaps, which may lie anywhere in the slot. Before
// each it reads the one that was copied a look-ahead earlier.
template <typename LineSum>
class FollowingMover : public PlainMover {
 public:
  FollowingMover(Slot slot, std::span<const Strip> strips)
      : unread_(strips), wait_(Lead(strips)), end_(Start(strips[0])), reader_(slot, end_) {}

  void StartingStrip(const Strip& /*strip*/) {
    if (--wait_ < 0) ReadStrip();
  }

  uint64_t Finish() {
    while (!unread_.empty()) ReadStrip();
    return reader_.Finish(end_);
  }

 private:
  static const char* Start(const Strip& strip) { return RunAt(strip, 0).dst; }

  void ReadStrip() {
    const Strip& strip = unread_.front();
    unread_ = unread_.subspan(1);
    if (Start(strip) != end_) [[unlikely]]
      reader_.Jump(end_, Start(strip));
    end_ = Start(strip) + strip.bytes * strip.count;
    reader_.ReadUpTo(end_);
  }

  std::span<const Strip> unread_;
  int64_t wait_;  // How many more strips are copied before the first is read.
  const char* end_;
  SlotReader<LineSum> reader_;
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_SUMMING_MOVERS_CPU_H_
