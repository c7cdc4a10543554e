#include "engine/protocol/receive/leg.h"

#include <algorithm>

#include "absl/log/log.h"
#include "base/status_macros.h"
#include "engine/protocol/codec.h"
#include "engine/protocol/receive/source.h"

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
      missing_bytes_(end_.TotalBytes()) {
  for (int piece = 0; piece < end_.route().pieces(); ++piece) CountByLayer(end_.Whole(piece), 1);
}

void Leg::CountByLayer(const Span& span, int sign) {
  const std::span<const int> layers = end_.route().layers(span.piece);
  receive_->AddMissingRows(layers.subspan(span.planes.begin, span.planes.size()),
                           sign * span.rows.size());
}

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

absl::Status Leg::OnReady(const wire::Ready& ready, const std::shared_ptr<RemotePool>& pool) {
  if (stage_ == Stage::kWanted) {
    remote_pool_ = pool;
    stage_ = Stage::kReady;
  }
  if (remote_pool_->id() != pool->id()) return Violation("pages in two pools");
  const Placement& own = *receive_->request().placement;
  int64_t reach = own.tokens;
  if (GivesAccess(pool->access())) {
    const int64_t before = source_placement_ == nullptr ? kNoTokens : source_placement_->reach;
    if (source_placement_ == nullptr || ready.has_placement()) {
      KVHAUL_ASSIGN_OR_RETURN(source_placement_,
                              Decode(ready.placement(), pool->layout(), own.tokens));
    }
    reach = source_placement_->reach;
    if (source_placement_->prefix > own.prefix || reach < before)
      return Violation("a page table with a gap");
  }
  for (const wire::Ready::Step& step : ready.steps()) {
    if (step.tokens() > reach) return Violation("tokens that have no pages");
    if (step.layers() > end_.route().layout().layers) return Violation("layers that do not exist");
    waiting_.Advance({step.layers(), step.tokens()});
  }
  Resume();
  return absl::OkStatus();
}

void Leg::Resume() {
  if (remote_pool_ == nullptr || receive_->request().fenced || !remote_pool_->settled()) return;
  const std::shared_ptr<Leg> self = shared_from_this();
  if (const absl::Status status = Fetch(); !status.ok()) receive_->Fail(status);
}

absl::Status Leg::Fetch() {
  if (stage_ == Stage::kReady) {
    courses_.emplace(Survey(), context_.config.checksums == Checksums::kAlways,
                     *receive_->request().pool, end_, route_, *remote_pool_);
    stage_ = Stage::kFetching;
  }
  KVHAUL_RETURN_IF_ERROR(courses_->SetSourcePlacement(source_placement_));
  for (const Step step : std::exchange(waiting_, {}).steps())
    KVHAUL_RETURN_IF_ERROR(courses_->Advance(step));
  for (Course& course : courses_->all()) {
    LogFallback(course.choice);
    source_.fetcher().Add(shared_from_this(), course);
  }
  OnLanded({});
  return absl::OkStatus();
}

Circumstances Leg::Survey() const {
  const wire::Access& theirs = remote_pool_->access();
  const wire::Access& ours = receive_->request().pool->access;
  Circumstances given{.forced = context_.config.path,
                      .medium = source_.medium(),
                      .same_machine = source_.link().same_machine(),
                      .mapped = remote_pool_->mapped(),
                      .why_not_mapped = theirs.no_sharing()};
  if (given.why_not_mapped.empty()) given.why_not_mapped = "the source does not share its pool";
  if (theirs.keys().empty() || ours.keys().empty()) {
    given.why_no_keys = (theirs.keys().empty() ? theirs : ours).no_keys();
    if (given.why_no_keys.empty()) given.why_no_keys = "the source gave no key to its pool";
  }
  return given;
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
void Leg::OnLanded(std::span<const Span> spans) {
  if (stage_ != Stage::kFetching) return;
  for (const Span& span : spans) {
    missing_bytes_ -= end_.Bytes(span);
    CountByLayer(span, -1);
  }
  receive_->ReportLayers();
  if (missing_bytes_ != 0) return;
  wire::AllRead& all_read = *source_.link().Post().mutable_all_read();
  all_read.set_transfer(id_);
  all_read.set_checksum(digest_.value());
  stage_ = Stage::kAllRead;
}

absl::Status Leg::OnCommit(std::string attachment) {
  if (stage_ != Stage::kAllRead) return Violation("a commit before all was read");
  std::vector<PathStats> paths;
  for (Course& course : courses_->all()) {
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
      return absl::StrCat(missing_bytes_, " bytes from ", source_.name(),
                          " are missing or not published");
    case Stage::kAllRead:
      return absl::StrCat(source_.name(), " has not confirmed, or has not set its attachment");
    case Stage::kClosed:
      break;
  }
  return {};
}

}  // namespace kvhaul::engine
