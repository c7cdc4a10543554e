#include "engine/protocol/receive/courses.h"

#include <algorithm>

#include "base/status_macros.h"
#include "kernels/strips.h"

namespace kvhaul::engine {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kReadsInBatch = 256;

}  // namespace

// Large enough that the cost of a chunk vanishes, and small enough to keep every stage busy and a
// cancel quick.
int64_t Course::ChunkBytes() const {
  if (choice.path == Path::kDirect) return std::min(4 * kMiB, kReadsInBatch * shortest_run);
  if (choice.path == Path::kMapped && to == Memory::kDevice) {
    return from == Memory::kDevice ? 256 * kMiB : 16 * kMiB;
  }
  if (is_audit || choice.wire == Wire::kCudaIpc || choice.wire == Wire::kNccl) return kSlotBytes;
  // Chunks shrink with what is left, so that the pipeline drains quickly. On a GPU each costs a
  // launch and a copy. On CPUs, the slots in use should stay in the caches.
  const bool uses_gpu = from == Memory::kDevice || to == Memory::kDevice;
  return uses_gpu ? std::clamp(backlog.bytes() / 16, 2 * kMiB, kSlotBytes)
                  : std::clamp(backlog.bytes() / 16, kMiB / 4, kMiB);
}

Courses::Courses(const Circumstances& given, bool audited, const LocalPool& pool,
                 const RouteEnd& end, std::shared_ptr<const PlannedRoute> route,
                 RemotePool& remote_pool)
    : given_(given),
      audited_(audited),
      pool_(pool),
      end_(end),
      route_(std::move(route)),
      remote_pool_(remote_pool),
      course_of_piece_(end.route().pieces()) {}

absl::Status Courses::SetSourcePlacement(const std::shared_ptr<const Placement>& placement) {
  if (std::exchange(source_placement_, placement) == placement) return absl::OkStatus();
  for (Course& course : courses_) {
    if (!course.reads_source()) continue;
    KVHAUL_ASSIGN_OR_RETURN(course.source_end, SourceEnd(course.choice.path));
  }
  return absl::OkStatus();
}

absl::Status Courses::Advance(Step step) {
  for (const Frontier::Gain& gain : frontier_.Advance(step)) KVHAUL_RETURN_IF_ERROR(Add(gain));
  return absl::OkStatus();
}

absl::Status Courses::Add(const Frontier::Gain& gain) {
  std::vector<int> pieces;
  Range layers = {INT64_MAX, 0};
  int64_t bytes = 0;
  int64_t chunk_bytes = 0;
  for (int piece = 0; piece < end_.route().pieces(); ++piece) {
    const Span span = end_.Part(piece, gain.layers, gain.tokens);
    if (end_.Bytes(span) == 0) continue;
    if (course_of_piece_[piece] == nullptr) KVHAUL_RETURN_IF_ERROR(Assign(span));
    Course& course = *course_of_piece_[piece];
    course.bytes += end_.Bytes(span);
    bytes += end_.Bytes(span);
    chunk_bytes = std::max(chunk_bytes, course.ChunkBytes());
    const std::span<const int> own = end_.route().layers(piece);
    layers = {std::min<int64_t>(layers.begin, own[span.planes.begin]),
              std::max<int64_t>(layers.end, own[span.planes.end - 1] + 1)};
    pieces.push_back(piece);
  }
  if (bytes == 0) return absl::OkStatus();

  // About a chunk's worth of layers at a time, so that the receiver can start on the first ones.
  const int64_t stride = std::max<int64_t>(layers.size() * chunk_bytes / bytes, 1);
  for (int64_t first = layers.begin; first < layers.end; first += stride) {
    for (const int piece : pieces) {
      course_of_piece_[piece]->backlog.Add(
          end_.Part(piece, {first, std::min(first + stride, layers.end)}, gain.tokens),
          end_.route().row_bytes(piece));
    }
  }
  return absl::OkStatus();
}

absl::Status Courses::Assign(const Span& first) {
  KVHAUL_ASSIGN_OR_RETURN(given_.from, remote_pool_.MemoryOf(route_->route.pieces[first.piece]));
  given_.to = pool_.memory[end_.route().group(first.piece)];
  int64_t run_bytes = 0;
  const auto measure_runs = [&] {
    if (const auto source = SourceEnd(Path::kDirect); source.ok()) {
      run_bytes = end_.Bytes(first) / kernels::CountRuns(end_.CopyFrom(**source, first));
    }
    return run_bytes;
  };
  KVHAUL_ASSIGN_OR_RETURN(Choice choice, ChoosePath(given_, measure_runs));

  auto course = std::ranges::find_if(courses_, [&](const Course& known) {
    return known.choice == choice && known.from == given_.from && known.to == given_.to;
  });
  if (course == courses_.end()) {
    course = courses_.insert(course, {std::move(choice), given_.from, given_.to});
    if (course->reads_source()) {
      KVHAUL_ASSIGN_OR_RETURN(course->source_end, SourceEnd(course->choice.path));
      if (audited_) {
        course->audit =
            &audits_.emplace_back(Course{.from = given_.from, .to = given_.to, .is_audit = true});
      }
    }
  }
  course->shortest_run = std::min(course->shortest_run, run_bytes);
  course_of_piece_[first.piece] = &*course;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const RouteEnd>> Courses::SourceEnd(Path path) const {
  KVHAUL_ASSIGN_OR_RETURN(auto bound, remote_pool_.Bind(route_, path));
  return std::make_shared<const RouteEnd>(std::move(bound), source_placement_, end_.prefix());
}

}  // namespace kvhaul::engine
