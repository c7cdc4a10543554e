#include "engine/protocol/receive/leg.h"

#include <algorithm>

#include "absl/log/log.h"
#include "base/status_macros.h"
#include "engine/protocol/codec.h"
#include "engine/protocol/receive/source.h"
#include "kernels/strips.h"

namespace kvhaul::engine {

Leg::Leg(Context& context, Source& source, std::shared_ptr<Receive> receive,
         std::shared_ptr<const PlannedRoute> route)
    : context_(context),
      source_(source),
      receive_(std::move(receive)),
      id_(receive_->request().id),
      route_(std::move(route)),
      end_(route_->destination, receive_->request().placement,
           receive_->request().placement->prefix),
      missing_bytes_(end_.TotalBytes()) {}

void Leg::Want(Link& link) {
  const Request& request = receive_->request();
  wire::Want& want = *link.Post().mutable_want();
  want.set_transfer(id_);
  want.set_key(request.key.name);
  want.set_attempt(request.key.attempt);
  want.set_route(request.pool->id);
  want.set_tokens(request.placement->tokens);
  want.set_prefix(request.placement->prefix);
  stage_ = Stage::kWanted;
}

absl::Status Leg::OnReady(const wire::Ready& ready, std::shared_ptr<RemotePool> pool) {
  if (stage_ != Stage::kWanted) return Violation("pages were ready twice");
  if (GivesAccess(pool->access())) {
    const Placement& own = *receive_->request().placement;
    KVHAUL_ASSIGN_OR_RETURN(source_placement_,
                            Decode(ready.placement(), pool->layout(), own.tokens));
    if (source_placement_->prefix > own.prefix)
      return Violation("a page table that starts too late");
  }
  remote_pool_ = std::move(pool);
  stage_ = Stage::kReady;
  Resume();
  return absl::OkStatus();
}

void Leg::Resume() {
  if (stage_ != Stage::kReady || receive_->request().fenced || !remote_pool_->settled()) return;
  const std::shared_ptr<Leg> self = shared_from_this();
  if (const absl::Status status = AssignPieces(); !status.ok()) return receive_->Fail(status);
  stage_ = Stage::kFetching;
  for (Course& course : courses_) source_.fetcher().Add(self, course);
  OnLanded(0);
}

absl::Status Leg::AssignPieces() {
  const Link& link = source_.link();
  const wire::Access& theirs = remote_pool_->access();
  const wire::Access& ours = receive_->request().pool->access;
  Circumstances given{.forced = context_.config.path,
                      .medium = source_.medium(),
                      .same_machine = link.same_machine(),
                      .mapped = remote_pool_->mapped(),
                      .why_not_mapped = theirs.no_sharing()};
  if (given.why_not_mapped.empty()) given.why_not_mapped = "the source does not share its pool";
  if (theirs.keys().empty() || ours.keys().empty()) {
    given.why_no_keys = (theirs.keys().empty() ? theirs : ours).no_keys();
    if (given.why_no_keys.empty()) given.why_no_keys = "the source gave no key to its pool";
  }
  for (int piece = 0; piece < end_.route().pieces(); ++piece) {
    const Span span = end_.Whole(piece);
    if (!span.rows.empty()) KVHAUL_RETURN_IF_ERROR(Assign(span, given));
  }
  return absl::OkStatus();
}

absl::Status Leg::Assign(const Span& span, Circumstances given) {
  KVHAUL_ASSIGN_OR_RETURN(given.from, remote_pool_->MemoryOf(route_->route.pieces[span.piece]));
  given.to = receive_->request().pool->memory[end_.route().group(span.piece)];
  int64_t run_bytes = 0;
  const auto measure_runs = [&] {
    if (const absl::StatusOr<RouteEnd> source = SourceEnd(Path::kDirect); source.ok()) {
      run_bytes = end_.Bytes(span) / kernels::CountRuns(end_.CopyFrom(*source, span));
    }
    return run_bytes;
  };
  KVHAUL_ASSIGN_OR_RETURN(Choice choice, ChoosePath(given, measure_runs));

  auto course = std::ranges::find_if(courses_, [&](const Course& known) {
    return known.choice == choice && known.from == given.from && known.to == given.to;
  });
  if (course == courses_.end()) {
    LogFallback(choice);
    course = courses_.insert(course, {std::move(choice), given.from, given.to});
    if (const Path path = course->choice.path; path == Path::kMapped || path == Path::kDirect) {
      KVHAUL_ASSIGN_OR_RETURN(course->source_end, SourceEnd(path));
    }
  }
  course->backlog.Add(span, end_.route().row_bytes(span.piece));
  course->bytes += end_.Bytes(span);
  course->shortest_run = std::min(course->shortest_run, run_bytes);
  return absl::OkStatus();
}

absl::StatusOr<RouteEnd> Leg::SourceEnd(Path path) const {
  KVHAUL_ASSIGN_OR_RETURN(auto bound, remote_pool_->Bind(route_, path));
  return RouteEnd(std::move(bound), source_placement_, receive_->request().placement->prefix);
}

void Leg::LogFallback(const Choice& choice) {
  constexpr size_t kMaxReasons = 256;
  std::set<std::string>& logged = context_.logged_fallbacks;
  if (choice.fell_back && logged.size() < kMaxReasons && logged.insert(choice.reason).second) {
    LOG(WARNING) << "kvhaul falls back to the " << NameOf(choice.path) << " path over "
                 << NameOf(choice.wire) << " from " << source_.name() << ": " << choice.reason;
  }
}

// Each span leaves the backlog once and lands at most once, so the count proves the coverage.
void Leg::OnLanded(int64_t bytes) {
  missing_bytes_ -= bytes;
  if (stage_ != Stage::kFetching || missing_bytes_ != 0) return;
  source_.link().Post().mutable_all_read()->set_transfer(id_);
  stage_ = Stage::kAllRead;
}

absl::Status Leg::OnCommit(std::string attachment) {
  if (stage_ != Stage::kAllRead) return Violation("a commit before all was read");
  std::vector<PathStats> paths;
  for (Course& course : courses_) {
    Choice& choice = course.choice;
    paths.push_back({source_.rank(), choice.path, std::string(NameOf(choice.wire)), course.bytes,
                     std::move(choice.reason), choice.fell_back});
  }
  const int rank = source_.rank();
  Close();
  receive_->OnCommit(rank, std::move(attachment), std::move(paths));
  return absl::OkStatus();
}

void Leg::Abandon(const absl::Status& error) {
  if (!open()) return;
  if (reached()) {
    wire::Abort& abandon = *source_.link().Post().mutable_abandon();
    abandon.set_transfer(id_);
    Encode(error, *abandon.mutable_error());
  }
  Close();
}

void Leg::Close() {
  stage_ = Stage::kClosed;
  remote_pool_.reset();
  source_.Remove(id_);
}

std::string Leg::Waiting() const {
  switch (stage_) {
    case Stage::kConnecting:
      return source_.Unreachable();
    case Stage::kWanted:
      return absl::StrCat(source_.name(), " has not sent ", receive_->request().key.ToString());
    case Stage::kReady:
      return receive_->request().fenced ? "its stream is still busy"
                                        : "the source's pool is being mapped";
    case Stage::kFetching:
      return absl::StrCat(missing_bytes_, " bytes from ", source_.name(), " are missing");
    case Stage::kAllRead:
      return absl::StrCat(source_.name(), " has not confirmed, or has not set its attachment");
    case Stage::kClosed:
      break;
  }
  return {};
}

}  // namespace kvhaul::engine
