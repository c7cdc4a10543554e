// Works out a slot's checksum while the CPU copies into it or out of it, or just afterwards.
// A `LineSum` is one of the two classes of line_sums_cpu.h, and is used only `Within` it.

#ifndef KVHAUL_KERNELS_SUMS_CPU_H_
#define KVHAUL_KERNELS_SUMS_CPU_H_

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

  [[gnu::target("avx2,prfchw")]] void operator()(__m256i /*front*/, __m256i /*back*/) {
    __builtin_prefetch(line + kDistance, /*rw=*/1);
    line += kLine;
  }

  const char* line;
};

struct Slot : Packed {
  std::span<const char> Of(Run run) const {
    return {is_source ? run.src : run.dst, static_cast<size_t>(run.bytes)};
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

// For runs that follow one another in the slot. It sums the slot's own lines, some way behind the
// copy: those are in the cache, and it does not matter where in a line a run ends.
template <typename LineSum>
class TrailingMover {
 public:
  TrailingMover(Slot slot, const char* start, int64_t lag = 0)
      : slot_(slot), next_(slot.RoundUpToLine(start)), owed_(start - next_ - lag) {
    wide_.Seek(slot.Offset(next_) / 8);
  }

  void Copied(Run run) {
    for (owed_ += run.bytes; owed_ >= kLine; owed_ -= kLine) SumLine();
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

  // As a tap, it sums a line for each that is copied.
  [[gnu::target("avx2")]] void operator()(__m256i /*front*/, __m256i /*back*/) { SumLine(); }

  // The sum of the whole lines, once all up to `end` is copied.
  uint64_t Finish(const char* end) {
    while (end - next_ >= kLine) SumLine();
    return wide_.value();
  }

 private:
  void SumLine() {
    wide_.Read(next_);
    next_ += kLine;
  }

  LineSum wide_;
  Slot slot_;
  const char* next_;
  int64_t owed_;  // How far beyond the lag the sum is behind.
};

// A copier that gives each batch to the mover that suits it.
template <typename LineSum>
class SummingCopier {
 public:
  explicit SummingCopier(Slot slot) : summing_(slot), slot_(slot) {}

  uint64_t sum() const { return summing_.sum() + trailed_; }

  void Copied(Run run) { summing_.Copied(run); }

  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    if (!PaysToTrail(runs))
      return LineSum::Within([=, this] { CopyRuns(summing_, runs, lead, stores); });
    const char* start = slot_.Of(runs[0]).data();
    const char* end = slot_.Of(runs.back()).data() + runs.back().bytes;
    LineSum::Within([=, this] {
      TrailingMover<LineSum> trailing(slot_, start, Lag(runs[0]));
      CopyRuns(trailing, runs, lead, stores);
      Finish(trailing, start, end);
    });
  }

  // Sums bytes of the slot that have been copied without it.
  void Reread(const char* start, const char* end) {
    LineSum::Within([=, this] {
      TrailingMover<LineSum> trailing(slot_, start);
      Finish(trailing, start, end);
    });
  }

 private:
  void Finish(TrailingMover<LineSum>& trailing, const char* start, const char* end) {
    trailed_ += trailing.Finish(end);
    const char* lines = std::min(slot_.RoundUpToLine(start), end);
    summing_.Add({start, lines});
    summing_.Add({lines + (end - lines) / kLine * kLine, end});
  }

  // A gather's stores must have left the core's queue, which takes longer if several make a line.
  int64_t Lag(Run run) const {
    if (slot_.is_source) return 0;
    return run.WritesWholeLines() ? 6 * kLine : 16 * kLine;
  }

  // Trailing pays for runs that have partial lines, and for long ones in a gather, which waits for
  // its source. A scatter of whole lines is too fast to read its slot twice.
  bool PaysToTrail(std::span<const Run> runs) const {
    constexpr int64_t kLong = 16 * kLine;
    if (runs[0].WritesWholeLines() && (slot_.is_source || runs[0].bytes < kLong)) return false;
    const auto apart = [&](Run run, Run next) {
      return slot_.Of(run).data() + run.bytes != slot_.Of(next).data();
    };
    return std::ranges::adjacent_find(runs, apart) == runs.end();
  }

  SummingMover<LineSum> summing_;
  Slot slot_;
  uint64_t trailed_ = 0;
};

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_SUMS_CPU_H_
