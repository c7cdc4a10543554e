// Works out a slot's checksum while the CPU copies into it or out of it, or before or after that.

#ifndef KVHAUL_KERNELS_SUMS_CPU_H_
#define KVHAUL_KERNELS_SUMS_CPU_H_

#include <algorithm>
#include <span>

#include "kernels/runs_cpu.h"
#include "kernels/strips_cpu.h"
#include "kernels/summing_movers_cpu.h"

namespace kvhaul::kernels {

template <typename LineSum>
struct PacedCopier : PacedMover<LineSum> {
  using Mover = PacedMover<LineSum>;
  using Mover::Mover;

  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    LineSum::Within([=, this] { CopyRuns<Mover>(*this, runs, lead, stores); });
  }
  void Copy(std::span<const Strip> strips, Stores stores) {
    LineSum::Within([=, this] { CopyStrips<Mover>(*this, strips, stores); });
  }
};

// A copier that gives each batch to the mover that suits it.
template <typename LineSum>
class SummingCopier {
 public:
  explicit SummingCopier(Slot slot) : summing_(slot), slot_(slot) {}

  uint64_t sum() const { return summing_.sum() + read_; }

  // Whether, from now on, the runs of a batch follow one another in the slot.
  void set_in_order(bool in_order) { in_order_ = in_order; }

  void Copied(Run run) { summing_.Copied(run); }

  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    const auto copy = [=](auto& mover) { CopyRuns(mover, runs, lead, stores); };
    if (in_order_ && PaysToStep(runs)) {
      slot_.is_source ? CopyAndRead<SteppingMover<LineSum, /*kGathers=*/false>>(runs, copy)
                      : CopyAndRead<SteppingMover<LineSum, /*kGathers=*/true>>(runs, copy);
    } else if (in_order_ && PaysToTrail(runs[0])) {
      CopyAndRead<TrailingMover<LineSum>>(runs, copy);
    } else {
      LineSum::Within([=, this] { copy(summing_); });
    }
  }

  void Copy(std::span<const Strip> strips, Stores stores) {
    LineSum::Within([=, this] { CopyStrips(summing_, strips, stores); });
  }

  // Sums a box that is copied without it, and lies in the slot without gaps.
  void SumFromSlot(const Box& box) {
    const char* start = slot_.Start(box);
    const char* end = start + box.bytes();
    LineSum::Within([=, this] {
      read_ += SlotReader<LineSum>(slot_, start).Finish(end);
      AddPartialLines(start, end);
    });
  }

  // The same, while `scatter` copies it with the copier that it is given.
  void SumAlongside(const Box& box, auto scatter) {
    const char* start = slot_.Start(box);
    const char* end = start + box.bytes();
    PacedCopier<LineSum> paced(slot_, start);
    scatter(paced);
    LineSum::Within([&] { read_ += paced.Finish(end); });
    AddPartialLines(start, end);
  }

 private:
  const char* Start(std::span<const Run> runs) const { return slot_.Of(runs[0]).data(); }
  const char* End(std::span<const Run> runs) const {
    return slot_.Of(runs.back()).data() + runs.back().bytes;
  }

  // Between longer runs, the copy would pause for too long.
  bool PaysToStep(std::span<const Run> runs) const {
    constexpr int64_t kMeanLengthBelow = 8 * kLine;
    return End(runs) - Start(runs) < std::ssize(runs) * kMeanLengthBelow;
  }

  // Of those, trailing pays for runs that have partial lines, and for long ones in a gather, which
  // waits for its source. A scatter of whole lines sums them faster from its registers.
  bool PaysToTrail(Run run) const {
    constexpr int64_t kLongGather = 16 * kLine;
    return !run.WritesWholeLines() || (!slot_.is_source && run.bytes >= kLongGather);
  }

  template <typename Mover>
  void CopyAndRead(std::span<const Run> runs, auto copy) {
    const char* start = Start(runs);
    const char* end = End(runs);
    LineSum::Within([=, this] {
      Mover mover(slot_, runs[0]);
      copy(mover);
      read_ += mover.Finish(end);
      AddPartialLines(start, end);
    });
  }

  void AddPartialLines(const char* start, const char* end) {
    const char* lines = std::min(slot_.RoundUpToLine(start), end);
    summing_.Add({start, lines});
    summing_.Add({lines + (end - lines) / kLine * kLine, end});
  }

  SummingMover<LineSum> summing_;
  Slot slot_;
  uint64_t read_ = 0;  // The sum of the lines read from the slot.
  bool in_order_ = false;
};

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_SUMS_CPU_H_
