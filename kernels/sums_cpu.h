// Works out a slot's checksum while the CPU copies into it or out of it, or before or after that.

#ifndef KVHAUL_KERNELS_SUMS_CPU_H_
#define KVHAUL_KERNELS_SUMS_CPU_H_

#include <memory>
#include <span>

#include "kernels/method_cpu.h"
#include "kernels/runs_cpu.h"
#include "kernels/slot_cpu.h"
#include "kernels/strips_cpu.h"
#include "kernels/summing_movers_cpu.h"

namespace kvhaul::kernels {

// For a scatter that takes the slot's bytes in any order. It reads them some way behind, so that
// the copy of a page has fetched many of them.
template <typename LineSum>
struct PacedCopier {
  PacedCopier(Slot slot, const char* start) : mover(slot, start, kFarLookAhead) {}

  static void Copied(Run /*run*/) {}  // The mover reads those bytes from the slot too.
  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    LineSum::Within([=, this] { CopyRuns(mover, runs, lead, stores); });
  }
  void Copy(std::span<const Strip> strips, Loops loops) {
    LineSum::Within([=, this] { CopyStrips(mover, strips, loops); });
  }

  SteppingMover<LineSum, /*kGathers=*/false> mover;
};

// A copier that gives each batch to the mover that suits it.
template <typename LineSum>
class SummingCopier {
 public:
  explicit SummingCopier(Slot slot) : anywhere_(slot), slot_(slot) {}

  uint64_t sum() const { return anywhere_.sum() + finished_; }

  // For the batches from now on.
  void set_summing(Summing summing) { summing_ = summing; }

  void Copied(Run run) { anywhere_.Copied(run); }

  void Copy(std::span<const Run> runs, size_t lead, Stores stores) {
    const auto copy = [=](auto& mover) { CopyRuns(mover, runs, lead, stores); };
    if (RunsAreInOrder()) {
      const std::span<const char> bytes = slot_.Of(runs);
      if (summing_ == Summing::kByLines) return Sum<LineMover<LineSum>>(bytes, copy);
      if (PaysToStep(std::ssize(runs), std::ssize(bytes))) {
        return slot_.is_source ? Sum<SteppingMover<LineSum, /*kGathers=*/false>>(bytes, copy)
                               : Sum<SteppingMover<LineSum, /*kGathers=*/true>>(bytes, copy);
      }
      if (PaysToTrail(runs[0])) return Sum<TrailingMover<LineSum>>(bytes, copy, runs[0]);
    }
    LineSum::Within([=, this] { copy(anywhere_); });
  }

  void Copy(std::span<const Strip> strips, Loops loops) {
    LineSum::Within([=, this] {
      if (summing_ == Summing::kByHalves) {
        HalfLineMover mover(slot_);
        CopyStrips<Loops::kStreamed>(mover, strips);
        finished_ += mover.Finish();
      } else if (summing_ == Summing::kBehind) {
        FollowingMover<LineSum> mover(slot_, strips);
        CopyCachedStrips(mover, strips, loops);
        finished_ += mover.Finish();
      } else {
        CopyStrips(anywhere_, strips, loops);
      }
    });
  }

  // Sums a box that is copied without it, and lies in the slot without gaps.
  void SumFromSlot(const Box& box) {
    Sum<SlotReader<LineSum>>(slot_.Of(box), [](auto& /*reader*/) {});
  }

  // The same, while `scatter` copies it with the copier that it is given.
  void SumAlongside(const Box& box, auto scatter) {
    const std::span<const char> bytes = slot_.Of(box);
    PacedCopier<LineSum> paced(slot_, bytes.data());
    scatter(paced);
    LineSum::Within([&] { finished_ += paced.mover.Finish(std::to_address(bytes.end())); });
  }

 private:
  // Runs come here only with kAnywhere, kInOrder or kByLines.
  bool RunsAreInOrder() const { return summing_ != Summing::kAnywhere; }

  // Between longer runs, the copy would pause for too long.
  static bool PaysToStep(int64_t runs, int64_t bytes) { return bytes < runs * 8 * kLine; }

  // Trailing pays for runs that have partial lines, and for long ones in a gather, which waits for
  // its source. A scatter of whole lines sums them faster from its registers.
  bool PaysToTrail(Run run) const {
    constexpr int64_t kLongGather = 16 * kLine;
    return !run.WritesWholeLines() || (!slot_.is_source && run.bytes >= kLongGather);
  }

  // Makes something that sums the slot's `bytes`, lends it to `work`, and has it finish them.
  template <typename Summer>
  void Sum(std::span<const char> bytes, auto work, auto... arguments) {
    LineSum::Within([=, this] {
      Summer summer(slot_, bytes.data(), arguments...);
      work(summer);
      finished_ += summer.Finish(std::to_address(bytes.end()));
    });
  }

  SummingMover<LineSum> anywhere_;
  Slot slot_;
  uint64_t finished_ = 0;  // The sum of the movers that are done.
  Summing summing_ = Summing::kAnywhere;
};

}  // namespace kvhaul::kernels

#endif  // KVHAUL_KERNELS_SUMS_CPU_H_
