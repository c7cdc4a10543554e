#include "cli/copy/rig.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "cli/bench/block.h"
#include "cli/bench/check.h"
#include "cli/bench/host_view.h"
#include "cli/bench/placement.h"
#include "kvhaul/copy.h"
#include "kvhaul/mirror.h"

namespace kvhaul::cli {
namespace {

constexpr int64_t kCaseBytes = 256 << 20;
constexpr int kStateRequests = 3;  // One slot, copied again and again, would stay in the caches.
constexpr unsigned kMaxCheckThreads = 16;

// The lengths of the requests that take turns at being copied.
Result<std::vector<int64_t>> Lengths(const CopyCase& copy) {
  if (copy.state()) return std::vector<int64_t>(kStateRequests, 1);
  KVHAUL_ASSIGN_OR_RETURN(const Layout layout, Layout::ForModel(copy.model));
  return std::vector{kCaseBytes / layout.BytesPerToken()};
}

// With spare pages and a spare slot, in which stray writes would show.
Result<Layout> LayoutOf(const CopyCase& copy, const CopyCase::End& end, int64_t tokens) {
  const int64_t pages = tokens / copy.page_size;
  return Layout::ForModel(copy.model, {.page_size = copy.page_size,
                                       .pages = pages + pages / 32 + 1,
                                       .state_slots = kStateRequests + 1,
                                       .format = std::string(end.format)});
}

// One end of a case: its requests, and the check of its pool.
class CheckedEnd {
 public:
  CheckedEnd(const Pool& pool, std::span<uint8_t> shadow, Checker::Background background,
             std::span<const int64_t> lengths, bool shuffled, int64_t first_request)
      : view_(pool, shadow),
        checker_(pool.layout(), view_.buffers(), background,
                 std::clamp(std::thread::hardware_concurrency(), 1U, kMaxCheckThreads)),
        requests_(Place(pool.layout(), lengths, /*seed=*/static_cast<uint64_t>(background))),
        first_request_(first_request) {
    if (shuffled) return;
    for (auto& [group, pages] : requests_.front().group_pages) {
      std::iota(pages.begin(), pages.end(), 0);
    }
  }

  const Selection& request(int repetition) const {
    return requests_[repetition % requests_.size()];
  }

  void Fill() {
    int64_t id = first_request_;
    for (const Selection& request : requests_) checker_.Fill(id++, request);
  }

  Status Upload() { return view_.Upload(); }

  Result<int64_t> CountMismatches() {
    KVHAUL_RETURN_IF_ERROR(view_.Download());
    int64_t id = first_request_;
    int64_t wrong = 0;
    for (const Selection& request : requests_) wrong += checker_.VerifyAndErase(id++, request);
    return wrong + checker_.SweepStrays();
  }

 private:
  HostView view_;
  Checker checker_;
  std::vector<Selection> requests_;
  int64_t first_request_;
};

}  // namespace

Status CopyRig::Provide(End& end, const Layout& layout, Memory memory) {
  if (end.pool && end.pool->layout() == layout && *end.pool->memory() == memory) return {};
  end.pool.reset();
  KVHAUL_ASSIGN_OR_RETURN(end.pool, Pool::Allocate(layout, memory));
  return {};
}

Result<std::span<uint8_t>> CopyRig::Block(End& end, Memory memory) {
  const bool fresh = !end.blocks.contains(memory);
  if (fresh) {
    KVHAUL_ASSIGN_OR_RETURN(Pool pool, Pool::Allocate(BlockLayout(kBlockBytes), memory));
    end.blocks.emplace(memory, std::move(pool));
  }
  const std::span block(static_cast<uint8_t*>(end.blocks.at(memory).kv_buffers().data_ptrs[0]),
                        kBlockBytes);
  if (fresh && memory == Memory::kHost) std::ranges::fill(block, 1);  // Faults it in.
  return block;
}

Result<std::span<uint8_t>> CopyRig::Shadow(End& end) {
  if (*end.pool->memory() != Memory::kDevice) return std::span<uint8_t>();
  return Block(end, Memory::kPinned);
}

Result<Timing> CopyRig::Time(const Direction& direction, Work work) {
  if (!direction.on_gpu()) return TimeOnHost(work);
  if (!stream_) {
    KVHAUL_ASSIGN_OR_RETURN(stream_, NewStream());
  }
  return TimeOnGpu(stream_.get(), work);
}

Result<Timing> CopyRig::TimeCeiling(const Direction& direction, int64_t bytes, int requests) {
  KVHAUL_ASSIGN_OR_RETURN(const std::span<uint8_t> from, Block(from_, direction.from));
  KVHAUL_ASSIGN_OR_RETURN(const std::span<uint8_t> to, Block(to_, direction.to));
  return Time(direction, [&](int repetition) {
    const int64_t at = repetition % requests * bytes;
    if (direction.on_gpu()) {
      return CudaStatus(
          cudaMemcpyAsync(&to[at], &from[at], bytes, cudaMemcpyDefault, stream_.get()), "copying");
    }
    std::memcpy(&to[at], &from[at], bytes);
    return Status();
  });
}

Result<CopyResult> CopyRig::Run(const CopyCase& copy) {
  KVHAUL_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, Lengths(copy));
  return copy.call == CopyCase::Call::kCopy ? RunCopy(copy, lengths) : RunMirror(copy, lengths);
}

Result<CopyResult> CopyRig::RunCopy(const CopyCase& copy, std::span<const int64_t> lengths) {
  KVHAUL_ASSIGN_OR_RETURN(const Layout from_layout, LayoutOf(copy, copy.from, lengths.front()));
  KVHAUL_ASSIGN_OR_RETURN(const Layout to_layout, LayoutOf(copy, copy.to, lengths.front()));
  KVHAUL_RETURN_IF_ERROR(Provide(from_, from_layout, copy.direction.from));
  KVHAUL_RETURN_IF_ERROR(Provide(to_, to_layout, copy.direction.to));

  CopyResult result = {.bytes = to_layout.RequestBytes(lengths.front())};
  KVHAUL_ASSIGN_OR_RETURN(result.ceiling,
                          TimeCeiling(copy.direction, result.bytes, std::ssize(lengths)));

  KVHAUL_ASSIGN_OR_RETURN(const std::span<uint8_t> from_shadow, Shadow(from_));
  KVHAUL_ASSIGN_OR_RETURN(const std::span<uint8_t> to_shadow, Shadow(to_));
  CheckedEnd from(*from_.pool, from_shadow, Checker::Background::kSource, lengths,
                  copy.from.shuffled, next_request_);
  CheckedEnd to(*to_.pool, to_shadow, Checker::Background::kDestination, lengths, copy.to.shuffled,
                next_request_);
  next_request_ += std::ssize(lengths);
  from.Fill();
  KVHAUL_RETURN_IF_ERROR(from.Upload());
  KVHAUL_RETURN_IF_ERROR(to.Upload());

  const CopyMethod method = copy.blocks == 0 ? CopyMethod::kAuto : CopyMethod::kKernel;
  const auto copy_once = [&](int repetition) {
    return Copy(*from_.pool, from.request(repetition), *to_.pool, to.request(repetition),
                {.stream = stream_.get(), .method = method, .block_quota = copy.blocks});
  };
  KVHAUL_ASSIGN_OR_RETURN(result.copy, Time(copy.direction, copy_once));

  for (CheckedEnd* end : {&from, &to}) {
    KVHAUL_ASSIGN_OR_RETURN(const int64_t mismatched, end->CountMismatches());
    result.mismatched_bytes += mismatched;
  }
  return result;
}

// Both calls are timed, since the bytes are checked by backing them up, erasing and reloading them.
Result<CopyResult> CopyRig::RunMirror(const CopyCase& copy, std::span<const int64_t> lengths) {
  KVHAUL_ASSIGN_OR_RETURN(const Layout layout, LayoutOf(copy, copy.from, lengths.front()));
  to_.pool.reset();  // The mirror takes its place.
  KVHAUL_RETURN_IF_ERROR(Provide(from_, layout, std::max(copy.direction.from, copy.direction.to)));
  KVHAUL_ASSIGN_OR_RETURN(Mirror mirror, Mirror::Create(*from_.pool, layout));
  CopyResult result = {.bytes = layout.RequestBytes(lengths.front())};
  KVHAUL_ASSIGN_OR_RETURN(result.ceiling,
                          TimeCeiling(copy.direction, result.bytes, std::ssize(lengths)));

  KVHAUL_ASSIGN_OR_RETURN(const std::span<uint8_t> shadow, Shadow(from_));
  CheckedEnd device(*from_.pool, shadow, Checker::Background::kSource, lengths, /*shuffled=*/true,
                    next_request_);
  next_request_ += std::ssize(lengths);
  device.Fill();

  std::vector<std::optional<Snapshot>> snapshots(lengths.size());
  const auto back_up = [&](int repetition) -> Status {
    std::optional<Snapshot>& snapshot = snapshots[repetition % snapshots.size()];
    snapshot.reset();
    KVHAUL_ASSIGN_OR_RETURN(snapshot, mirror.Backup(device.request(repetition), stream_.get()));
    return snapshot->backup().WaitLayer(layout.layers - 1, stream_.get());
  };
  const auto reload = [&](int repetition) -> Status {
    const Mirror::Entry entry = {*snapshots[repetition % snapshots.size()],
                                 device.request(repetition)};
    KVHAUL_ASSIGN_OR_RETURN(const Progress progress, mirror.Reload({&entry, 1}, stream_.get()));
    return progress.WaitLayer(layout.layers - 1, stream_.get());
  };
  for (const auto& [call, work] : {std::pair(CopyCase::Call::kBackup, Work(back_up)),
                                   std::pair(CopyCase::Call::kReload, Work(reload))}) {
    KVHAUL_RETURN_IF_ERROR(device.Upload());
    KVHAUL_ASSIGN_OR_RETURN(const Timing timing, Time(copy.direction, work));
    if (call == copy.call) result.copy = timing;
    KVHAUL_ASSIGN_OR_RETURN(const int64_t mismatched, device.CountMismatches());
    result.mismatched_bytes += mismatched;
  }
  return result;
}

}  // namespace kvhaul::cli
