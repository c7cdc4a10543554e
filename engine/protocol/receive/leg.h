#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_LEG_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_LEG_H_

#include <list>
#include <memory>
#include <optional>

#include "engine/protocol/paths.h"
#include "engine/protocol/receive/receive.h"
#include "engine/protocol/receive/remote_pool.h"
#include "engine/route/backlog.h"

namespace kvhaul::engine {

class Source;

// The pieces of a leg that travel the same way.
struct Course {
  Choice choice;
  Memory from;
  Memory to;
  std::optional<RouteEnd> source_end;  // Where this side reads the source's pool by itself.
  Backlog backlog;
  int64_t bytes = 0;
  int64_t shortest_run = INT64_MAX;  // On the direct path.
};

// What one receive takes from one source rank: want, ready, fetch, all read, commit.
class Leg final : public Receive::Part, public std::enable_shared_from_this<Leg> {
 public:
  Leg(Context& context, Source& source, std::shared_ptr<Receive> receive,
      std::shared_ptr<const PlannedRoute> route);

  bool open() const { return stage_ != Stage::kClosed; }
  uint64_t id() const { return id_; }
  Receive& receive() const { return *receive_; }
  const RouteEnd& end() const { return end_; }
  const std::shared_ptr<const PlannedRoute>& route() const { return route_; }
  const std::shared_ptr<RemotePool>& remote_pool() const { return remote_pool_; }

  void Want(Link& link);
  absl::Status OnReady(const wire::Ready& ready, std::shared_ptr<RemotePool> pool);
  void OnLanded(int64_t bytes);
  absl::Status OnCommit(std::string attachment);

  bool reached() const override { return stage_ != Stage::kConnecting; }
  // Starts fetching, if all that it waits for has come.
  void Resume() override;
  void Abandon(const absl::Status& error) override;
  std::string Waiting() const override;

 private:
  enum class Stage : uint8_t { kConnecting, kWanted, kReady, kFetching, kAllRead, kClosed };

  absl::Status AssignPieces();
  absl::Status Assign(const Span& span, Circumstances given);
  absl::StatusOr<RouteEnd> SourceEnd(Path path) const;
  void LogFallback(const Choice& choice);
  void Close();

  Context& context_;
  Source& source_;  // Only while it is open.
  std::shared_ptr<Receive> receive_;
  uint64_t id_;
  std::shared_ptr<const PlannedRoute> route_;
  RouteEnd end_;
  Stage stage_ = Stage::kConnecting;
  std::shared_ptr<RemotePool> remote_pool_;
  std::shared_ptr<const Placement> source_placement_;
  std::list<Course> courses_;
  int64_t missing_bytes_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_LEG_H_
